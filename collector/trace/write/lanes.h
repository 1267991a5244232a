// Spreads slices over as few tracks as will do, since those on one track must nest.
#pragma once

#include <string>
#include <vector>

#include "collector/trace/write/trace_writer.h"

namespace hangscope {

struct PlacedSlice {
  Interval span;
  size_t item = 0;  // the caller's
  TraceTrack track;
};

// Sorts the slices, and makes their tracks. Unless `nest`, none lies within another either. Past a
// few lanes, a slice is ended where the next begins.
void PlaceInLanes(std::vector<PlacedSlice>& slices, bool nest, const std::string& name,
                  TraceWriter& writer);

}  // namespace hangscope
