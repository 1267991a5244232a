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
};

class ProbeLink {
 public:
  // Takes a connection just accepted, and reads nothing yet.
  explicit ProbeLink(UniqueFd socket);

  pid_t Pid() const { return pid_; }
  // These two work on a stopped or dead rank too.
  std::optional<RankClaim> Claim();
  ProbeNotes Notes();

  // A pickle, or nothing if PyTorch has no recorder for that backend. Throws Error.
  std::optional<std::string> DumpRecorder(const std::string& backend, Instant deadline);

 private:
  void ReadNewNotes();
  std::pair<probe::DumpStatus, std::string> TakeReply(Instant deadline);
  // Makes `received_` at least this long.
  void Receive(size_t size, Instant deadline);

  const UniqueFd socket_;
  const pid_t pid_;

  std::mutex notes_mutex_;
  UniqueFd notes_file_;
  off_t notes_read_ = 0;
  ProbeNotes notes_;

  std::timed_mutex dump_mutex_;
  bool reply_due_ = false;  // to a request that timed out
  std::string received_;
};

}  // namespace hangscope
