// What is worth telling of a job's pace, and when that is worth a look.
#pragma once

#include <map>

#include "collector/analysis/verdict/verdict.h"
#include "collector/monitor/notice.h"

namespace hangscope {

class PaceNews {
 public:
  // Returns whether a look could find something new.
  bool OnTrends(std::span<const Trend> trends, std::vector<Notice>& notices);
  // Whether this finding, of a blameless kind, has yet to be told. From now on it has been.
  bool Tell(const Finding& finding);

 private:
  struct Told {
    Slowdown change;
    int trends_back_to_speed = 0;
  };

  bool IsNews(Rank world, const Slowdown& change) const;

  std::map<Rank, Told> slowdowns_;  // by the first rank of their world
  std::map<Kind, double> prices_;
  double lost_share_ = 0;  // at the last look that it brought
};

}  // namespace hangscope
