// Finds the collectives in a trace of torch.profiler's: NCCL's kernels, and gloo's ranges.
#pragma once

#include <string>
#include <vector>

#include "collector/analysis/profile/interval.h"
#include "collector/trace/read/trace_event.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

bool IsCollective(const TraceEvent& event);

// What the trace says of its job.
struct TracedJob {
  std::optional<Rank> rank;
  Rank world_size = 0;
  std::vector<ProcessGroup> groups;
};
TracedJob ReadDistributedInfo(const std::string& json);

class TorchCollectives {
 public:
  static constexpr size_t kMost = 1 << 18;

  void Add(const TraceEvent& event, Interval span);
  // Where the trace numbers none, they are numbered in order, and the group's name then holds all
  // that two traces must share for those numbers to pair up. `first_step` is part of that.
  RankCollectives Finish(const TracedJob& job, int64_t base_ns, int64_t first_step) &&;

 private:
  RankCollectives found_;
};

}  // namespace hangscope
