// Follows each finding apart from look to look, and tells a new incident from the one that is open.
// Times are in seconds, on the monitor's clock.
#pragma once

#include <functional>
#include <vector>

#include "collector/analysis/verdict/verdict.h"
#include "collector/monitor/notice.h"

namespace hangscope {

class Episodes {
 public:
  struct Followed {
    Kind kind = Kind::kAbsent;
    uint64_t position = 0;
    RankSet accused;
    RankSet ranks;  // and those that wait
    double first_seen = 0;
    double since = 0;
    double last_work = 0;
    double quiet_until = 0;  // the last look at which nobody worked
    bool noticed = false;
    bool told_of_proof = false;
    bool ended = false;  // we have asked for that
    bool gone = false;   // its worlds have been replaced
    std::optional<double> reported_at;
    bool moved = false;  // its ranks have, since it was reported
    int looks_without = 0;
  };

  std::vector<Episode> Recall(double time) const;
  // `resumed` had been idle. Returns whether that bears on an episode.
  bool OnMoves(const RankSet& moving, const RankSet& resumed, double time);
  // The verdict must be of what Recall last gave. `began` says when a new finding's wait did.
  // Afterwards, episode i is that of finding i.
  void OnVerdict(const Verdict& verdict, double time,
                 const std::function<double(const Finding&)>& began, std::vector<Notice>& notices);
  void ForgetUnreported();
  void Renumber(const std::function<void(RankSet&)>& renumber);

  Followed& operator[](size_t index) { return followed_[index]; }
  // Whether an incident that is still open is this finding under another name.
  bool IsOpenAlready(const Facts& facts, const Finding& finding) const;
  // Whether a failure has been reported in the job of these ranks, which has not gone on since.
  bool IsDying(const Worlds& worlds, const RankSet& ranks) const;
  RankSet Ranks() const;
  bool AnyUnreported() const;
  // Whether one seems to be over, which one more look would confirm.
  bool AnySeemsOver() const;
  // The longest quiet wait that the job has come back from.
  double LongestPause() const { return longest_pause_; }

 private:
  void LearnPause(const Followed& over);

  std::vector<Followed> followed_;
  double longest_pause_ = 0;
};

}  // namespace hangscope
