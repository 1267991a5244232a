#include "collector/trace/write/lanes.h"

namespace hangscope {

void PlaceInLanes(std::vector<PlacedSlice>& slices, bool nest, const std::string& name,
                  TraceWriter& writer) {
  constexpr size_t kMostLanes = 16;
  struct Lane {
    TraceTrack track;
    std::vector<Interval*> open;
  };
  std::ranges::stable_sort(slices, {}, [&](const PlacedSlice& slice) {
    return std::pair(slice.span.begin, nest ? -slice.span.end : 0);
  });
  std::vector<Lane> lanes;
  for (PlacedSlice& slice : slices) {
    auto lane = std::ranges::find_if(lanes, [&](Lane& one) {
      while (!one.open.empty() && one.open.back()->end <= slice.span.begin) one.open.pop_back();
      return one.open.empty() || (nest && slice.span.end <= one.open.back()->end);
    });
    if (lane == lanes.end() && lanes.size() < kMostLanes) {
      lane = lanes.insert(lane, {writer.NewTrack(name)});
    } else if (lane == lanes.end()) {
      for (Interval* open : (--lane)->open) open->end = slice.span.begin;
      lane->open.clear();
    }
    slice.track = lane->track;
    lane->open.push_back(&slice.span);
  }
}

}  // namespace hangscope
