// What the watchdog needs to know of each rank between requests: whether it makes progress, and how
// it has ended. For the tracker's thread only.
#pragma once

#include <functional>
#include <map>

#include "rank_agent/agent/processes/local_rank.h"
#include "rank_agent/agent/processes/pace.h"
#include "rank_agent/ipc/launcher_line.h"
#include "schemas/payloads/processes.h"

namespace hangscope {

class VitalSigns {
 public:
  // `earlier_kills` is what EarlierKills gave the agent before us, or -1.
  explicit VitalSigns(int64_t earlier_kills) : kills_(earlier_kills) {}

  void OnNews(const LauncherNews& news);
  // Fills in `idle`, `pausing`, `ending` and `asked_to_end` of one of `ranks`.
  void Measure(LocalRank& rank, const std::map<Slot, LocalRank>& ranks);
  void ForgetAllBut(const std::function<bool(Slot)>& is_kept) {
    std::erase_if(histories_, [&](const auto& entry) { return !is_kept(entry.first); });
  }
  // How many processes the kernel had killed for want of memory, a while ago.
  int64_t EarlierKills() const { return earlier_kills_; }

 private:
  struct History {
    Instant measured;
    std::optional<uint64_t> progress;
    Pace pace;
    bool idle = true;
    std::optional<Ending> last_ending;
    bool excused = false;
    int64_t moved_ns = 0;  // on the wall clock
  };

  std::optional<Ending> EndingOf(const ProcessInfo& info, ProbeLink* probe);
  bool SignalAccountsFor(const std::optional<Ending>& ending, const History& history) const;
  void CountKills(Instant now);

  std::map<Slot, History> histories_;
  int64_t asked_to_end_ns_ = 0;
  bool job_failed_ = false;
  std::map<pid_t, LauncherNews> ends_;
  Instant kills_counted_;
  int64_t kills_;
  int64_t earlier_kills_ = kills_;
};

}  // namespace hangscope
