// The agent's end of one probe's connection. Any thread may use it.
#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "rank_agent/inspect/rank_claim.h"
#include "rank_agent/probe/wire.h"
#include "schemas/clock.h"
#include "schemas/dumps/recorder_dump.h"
#include "schemas/unique_fd.h"

namespace hangscope {

struct ProbeNotes {
  std::optional<RankClaim> claim;
  bool recording = true;
  std::set<std::string> backends;
  KnownGroups groups;
  std::vector<std::string> group_names;  // in the order noted
  RankSet making;
};

class ProbeLink {
 public:
  // Takes a connection just accepted, and reads nothing yet.
  explicit ProbeLink(UniqueFd socket);

  pid_t Pid() const { return pid_; }
  // These two work on a stopped or dead rank too.
  std::optional<RankClaim> Claim();
  ProbeNotes Notes();

  // Nothing if PyTorch has no recorder for that backend. Throws Error.
  std::optional<std::string> Dump(probe::DumpKind kind, const std::string& backend,
                                  Instant deadline) const;

 private:
  void ReadNewNotes();
  std::string Receive(const UniqueFd& reply, size_t size, Instant deadline) const;

  const UniqueFd socket_;
  const pid_t pid_;

  std::mutex notes_mutex_;
  UniqueFd notes_file_;
  off_t notes_read_ = 0;
  ProbeNotes notes_;
};

}  // namespace hangscope
