#include "collector/analysis/sources/lost_time.h"

#include <algorithm>
#include <map>
#include <set>

#include "schemas/summary/frames.h"

namespace hangscope {

Shares SharesOf(const RankProfile& profile) {
  const auto main = std::ranges::find(profile.threads, true, &ThreadProfile::main);
  if (main == profile.threads.end() || main->changes.size() < 2) return {};
  const auto& changes = main->changes;
  const auto whole = static_cast<double>(changes.back().offset_ns - changes.front().offset_ns);
  std::map<int32_t, double> by_node;
  for (size_t i = 0; whole > 0 && i + 1 < changes.size(); ++i) {
    by_node[changes[i].node] +=
        static_cast<double>(changes[i + 1].offset_ns - changes[i].offset_ns) / whole;
  }
  Shares shares;
  for (const auto& [leaf, share] : by_node) {
    if (const auto frame = InnermostUserFrame(StackOf(profile, leaf))) shares[*frame] += share;
  }
  return shares;
}

void AddShares(const Shares& shares, double weight, Shares& sum) {
  for (const auto& [frame, share] : shares) sum[frame] += weight * share;
}

std::vector<LostTime> Excesses(const Shares& own, const Shares& usual, double margin) {
  std::vector<LostTime> found;
  for (const auto& [frame, share] : own) {
    const double peers_share = usual.contains(frame) ? usual.at(frame) : 0;
    if (share - peers_share > margin) found.push_back({frame, share, peers_share});
  }
  std::ranges::sort(found, {}, [](const LostTime& lost) { return lost.peers_share - lost.share; });
  return found;
}

bool StaysOnOneLine(const RankProfile& profile) {
  const auto main = std::ranges::find(profile.threads, true, &ThreadProfile::main);
  if (main == profile.threads.end()) return false;
  std::set<Stack> stacks;
  for (const StackChange& change : main->changes) {
    if (change.node != kNoNode) stacks.insert(SteadyFrames(StackOf(profile, change.node)));
  }
  return stacks.size() == 1;
}

std::optional<LostTime> FindLostTime(std::span<const RankProfile> profiles, Rank rank,
                                     const RankSet& peers) {
  const auto own = std::ranges::find(profiles, rank, &RankProfile::rank);
  const auto peer_count =
      std::ranges::count_if(profiles, [&](const RankProfile& p) { return peers.Contains(p.rank); });
  if (own == profiles.end() || peer_count == 0) return std::nullopt;

  Shares usual;
  for (const RankProfile& profile : profiles) {
    if (peers.Contains(profile.rank))
      AddShares(SharesOf(profile), 1 / static_cast<double>(peer_count), usual);
  }
  const std::vector<LostTime> found = Excesses(SharesOf(*own), usual);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

}  // namespace hangscope
