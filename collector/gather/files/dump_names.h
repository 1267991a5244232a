// A dump does not say whose it is, so ranks come from the files' names.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schemas/base/rank_set.h"

namespace hangscope {

// The name with its numbers blanked and any ".gz" dropped: equal for the dumps of one job.
std::string NamePattern(const std::string& path);

// For each path: the number after "rank" in its name; else the number in its name or its folders'
// that best tells the files apart, and is small enough for a rank. `least_world_size` is 0 if
// unknown. Throws Error if two numbers do so equally well.
std::vector<std::optional<Rank>> RanksFromNames(const std::vector<std::string>& paths,
                                                Rank least_world_size);

}  // namespace hangscope
