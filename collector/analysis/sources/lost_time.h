// Compares ranks' profiles, to find where one spends time that its peers do not.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "schemas/payloads/profile.h"

namespace hangscope {

// By line, since one function may both compute and wait; not by folder, which hosts need not share.
struct ByLine {
  bool operator()(const Frame& left, const Frame& right) const {
    return std::tie(left.function, left.line) < std::tie(right.function, right.line);
  }
};
using Shares = std::map<Frame, double, ByLine>;

struct LostTime {
  Frame frame;  // the user's function, at the line where it spends the most
  double share = 0;
  double peers_share = 0;
};

// The main thread's time by innermost line of user code, as shares of the whole.
Shares SharesOf(const RankProfile& profile);
void AddShares(const Shares& shares, double weight, Shares& sum);
// Where `own` is above `usual` by more than `margin`, the greatest excess first. Below the default,
// a difference between a few hundred samples means nothing.
std::vector<LostTime> Excesses(const Shares& own, const Shares& usual, double margin = 0.05);

std::optional<LostTime> FindLostTime(std::span<const RankProfile> profiles, Rank rank,
                                     const RankSet& peers);

// Whether its main thread was in the same place in every sample.
bool StaysOnOneLine(const RankProfile& profile);

}  // namespace hangscope
