// One rank's part in a profile: its window on this host's clocks, and what the parts that record in
// it have in common.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "broker/client/answer.h"
#include "rank_agent/agent/processes/local_rank.h"
#include "schemas/payloads/profile.h"

namespace hangscope {

class ProfileWindow {
 public:
  ProfileWindow(const LocalRank& its_rank, const ProfileQuery& its_query, Answer& its_answer);

  // Returns at the window's end or the rank's, and false if nobody wants the profile any more.
  bool SleepUntil(Instant time) const;
  // From this host's wall clock.
  int64_t OffsetOf(int64_t wall_ns) const { return wall_ns - start_wall_ns_; }
  // Starts one of the probe's own handlers. Throws Error.
  ProbeCall Start(const std::string& handler, std::string subject,
                  ProbeLink::Arguments arguments = {}) const;

  // Any thread may call these two.
  uint32_t Name(const std::string& name);
  void Note(std::string note);

  const LocalRank& rank;
  const ProfileQuery& query;
  const Instant start;
  const Instant end;
  const Instant deadline;  // for the probe's answers
  std::atomic<bool> rank_gone = false;
  // Each part fills in members of its own.
  RankProfile profile;

 private:
  Answer& answer_;
  const int64_t start_wall_ns_;
  std::mutex mutex_;
  std::map<std::string, uint32_t> names_;
};

// These run at the same time, and return soon after the window's end. They throw Error.
void RecordCollectives(ProfileWindow& window);
void RecordGpu(ProfileWindow& window);
void RecordRanges(ProfileWindow& window);
void RecordTorch(ProfileWindow& window);

}  // namespace hangscope
