// Arrows from a collective's last member to those that waited for it. Ranks are written in any
// order, so they are drawn at the end.
#pragma once

#include <unordered_map>
#include <vector>

#include "collector/analysis/profile/meetings.h"
#include "collector/trace/write/trace_writer.h"

namespace hangscope {

class Arrows {
 public:
  static constexpr size_t kMost = 1 << 20;

  explicit Arrows(int64_t start_ns) : start_ns_(start_ns) {}

  // `drawn` is the rank's slice for that meeting, from the trace's start.
  void Add(const Meeting* meeting, Rank rank, TraceTrack track, Interval drawn);
  void Draw(TraceWriter& writer) const;

 private:
  const int64_t start_ns_;
  std::unordered_map<const Meeting*, TraceTrack> tails_;
  std::vector<std::pair<const Meeting*, TraceTrack>> heads_;
};

}  // namespace hangscope
