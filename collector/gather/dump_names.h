// A dump does not say whose it is, so ranks come from the files' names.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "schemas/rank_set.h"

namespace hangscope {

// The name with its numbers blanked and any ".gz" dropped: equal for the dumps of one job.
std::string NamePattern(const std::filesystem::path& path);

// For each path: the number after "rank" in its name; else the last number that is not the same in
// all of them; else the same from its folder's name.
std::vector<std::optional<Rank>> RanksFromNames(const std::vector<std::filesystem::path>& paths);

}  // namespace hangscope
