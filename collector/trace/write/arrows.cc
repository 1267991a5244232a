#include "collector/trace/write/arrows.h"

namespace hangscope {
namespace {

// A viewer must meet the slices, the tail and the head in that order.
constexpr int64_t kTailNs = 100;
constexpr int64_t kHeadNs = 200;

}  // namespace

void Arrows::Add(const Meeting* meeting, Rank rank, TraceTrack track, Interval drawn) {
  if (meeting == nullptr) return;
  const int64_t time = meeting->last_ns - start_ns_;
  if (time < drawn.begin || time + kHeadNs >= drawn.end) return;
  if (meeting->last == rank) {
    tails_.emplace(meeting, track);
  } else if (heads_.size() < kMost) {
    heads_.emplace_back(meeting, track);
  }
}

void Arrows::Draw(TraceWriter& writer) const {
  for (const auto& [meeting, head] : heads_) {
    const auto tail = tails_.find(meeting);
    const int64_t time = meeting->last_ns - start_ns_;
    if (tail != tails_.end())
      writer.Arrow("last to arrive", tail->second, time + kTailNs, head, time + kHeadNs);
  }
}

}  // namespace hangscope
