// Stacks, and the merging of equal ones that happens on each node and again in the collector.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "schemas/fields.h"
#include "schemas/rank_set.h"

namespace hangscope {

struct Frame {
  std::string function;
  std::string file;
  int32_t line = 0;  // 0 if unknown
  HANGSCOPE_MAP(function, file, line)
  auto operator<=>(const Frame&) const = default;
};

// Innermost frame first.
using Stack = std::vector<Frame>;

struct StackGroup {
  RankSet ranks;
  Stack frames;
  HANGSCOPE_MAP(ranks, frames)
};

// One part of the answer to `stacks`: the main threads of some ranks.
struct StacksAnswer {
  std::vector<StackGroup> groups;
  HANGSCOPE_MAP(groups)
};

class StackMerger {
 public:
  void Add(const RankSet& ranks, Stack frames);
  // The smallest group comes first, since the odd one out is usually the interesting one.
  std::vector<StackGroup> Groups() const;

 private:
  std::map<Stack, RankSet> ranks_by_stack_;
};

}  // namespace hangscope
