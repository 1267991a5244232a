// Tells the traces of the newest run, or profiling cycle, from those left by earlier ones.
#pragma once

#include <functional>
#include <vector>

#include "collector/analysis/profile/interval.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

// For each trace, by how much it is older than the newest; 0 if it belongs with that. One from
// another time belongs if its collectives show that only its host's clock is off.
std::vector<int64_t> AgesOfTraces(const std::vector<Interval>& spans,
                                  const std::vector<Rank>& ranks,
                                  const std::function<RankCollectives(size_t)>& collectives_of);

}  // namespace hangscope
