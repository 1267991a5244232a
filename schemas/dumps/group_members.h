// A group's global ranks, in the group's order. Copies cost nothing, whatever its size.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "schemas/base/rank_set.h"

namespace hangscope {

class GroupMembers {
 public:
  GroupMembers() = default;
  // Each throws Error for a rank out of bounds.
  GroupMembers(std::initializer_list<Rank> ranks) : GroupMembers(std::vector<Rank>(ranks)) {}
  explicit GroupMembers(const std::vector<Rank>& ranks);
  explicit GroupMembers(const std::vector<RankSet::Range>& runs);

  const RankSet& Set() const { return set_; }
  int64_t Count() const { return runs_ && !runs_->empty() ? runs_->back().end : 0; }
  std::optional<Rank> At(int64_t position) const;

 private:
  struct Run {
    Rank last;
    int64_t end;  // the position after it
  };

  RankSet set_;
  std::shared_ptr<const std::vector<Run>> runs_;
};

}  // namespace hangscope
