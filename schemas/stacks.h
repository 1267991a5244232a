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

// Running totals of a rank's work, for comparing between two looks. They cover its Python threads
// and child processes, and leave out native threads, since those of NCCL and MPI spin as they wait.
struct Activity {
  Rank rank = 0;
  int64_t taken_ns = 0;  // on a steady clock of its host
  int64_t cpu_ns = 0;
  int64_t page_faults = 0;
  int64_t children_cpu_ns = 0;
  int64_t io_bytes = 0;
  HANGSCOPE_ROW(rank, taken_ns, cpu_ns, page_faults, children_cpu_ns, io_bytes)
};

struct StacksQuery {
  bool activity = false;
  HANGSCOPE_MAP(activity)
};

// One part of the answer to `stacks`: the main threads of some ranks.
struct StacksAnswer {
  std::vector<StackGroup> groups;
  std::vector<Activity> activity;
  HANGSCOPE_MAP(groups, activity)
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
