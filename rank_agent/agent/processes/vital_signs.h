// What the watchdog needs to know of each rank between requests: whether it makes progress, and how
// it has ended. For the tracker's thread only.
#pragma once

#include <map>

#include "rank_agent/agent/processes/pace.h"
#include "rank_agent/agent/processes/probe_link.h"
#include "rank_agent/ipc/launcher_line.h"
#include "schemas/bus/messages.h"

namespace hangscope {

class VitalSigns {
 public:
  void OnNews(const LauncherNews& news);
  // Fills in `idle`, `pausing`, `ending` and `asked_to_end`. `probe` may be null. `scripted` says
  // that a shell with the same rank started it.
  void Measure(RankInfo& info, ProbeLink* probe, bool scripted);

 private:
  struct History {
    pid_t pid = 0;
    Instant measured;
    std::optional<uint64_t> progress;
    Pace pace;
    bool idle = true;
    std::optional<Ending> last_ending;
  };

  std::optional<Ending> EndingOf(const RankInfo& info, ProbeLink* probe);
  void CountKills(Instant now);

  std::map<Rank, History> histories_;
  std::optional<Instant> asked_to_end_;
  std::optional<LauncherNews> job_ended_;
  Instant kills_counted_;
  std::string kills_;
  std::string earlier_kills_;
};

}  // namespace hangscope
