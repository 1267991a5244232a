// Compares ranks' profiles, to find where one spends time that its peers do not.
#pragma once

#include <optional>
#include <vector>

#include "schemas/profile.h"

namespace hangscope {

struct LostTime {
  Frame frame;  // the user's function, at the line where it spends the most
  double share = 0;
  double peers_share = 0;
};

std::optional<LostTime> FindLostTime(const std::vector<RankProfile>& profiles, Rank rank,
                                     const RankSet& peers);

// Whether its main thread was in the same place in every sample.
bool StaysOnOneLine(const RankProfile& profile);

}  // namespace hangscope
