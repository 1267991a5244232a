#include "collector/analysis/lost_time.h"

#include <algorithm>
#include <map>
#include <set>

#include "collector/analysis/source_files.h"

namespace hangscope {
namespace {

// The main thread's time by innermost line of user code, as shares of the whole.
std::map<Frame, double> SharesOf(const RankProfile& profile) {
  const auto main = std::ranges::find(profile.threads, true, &ThreadProfile::main);
  if (main == profile.threads.end() || main->changes.size() < 2) return {};
  const auto& changes = main->changes;
  const auto whole = static_cast<double>(changes.back().offset_ns - changes.front().offset_ns);
  std::map<int32_t, double> by_node;
  for (size_t i = 0; whole > 0 && i + 1 < changes.size(); ++i) {
    by_node[changes[i].node] +=
        static_cast<double>(changes[i + 1].offset_ns - changes[i].offset_ns) / whole;
  }
  std::map<Frame, double> shares;
  for (const auto& [leaf, share] : by_node) {
    if (const auto frame = InnermostUserFrame(StackOf(profile, leaf))) shares[*frame] += share;
  }
  return shares;
}

}  // namespace

bool StaysOnOneLine(const RankProfile& profile) {
  const auto main = std::ranges::find(profile.threads, true, &ThreadProfile::main);
  if (main == profile.threads.end()) return false;
  std::set<Stack> stacks;
  for (const StackChange& change : main->changes) {
    if (change.node != kNoNode) stacks.insert(SteadyFrames(StackOf(profile, change.node)));
  }
  return stacks.size() == 1;
}

std::optional<LostTime> FindLostTime(const std::vector<RankProfile>& profiles, Rank rank,
                                     const RankSet& peers) {
  // Below this, a difference between a few hundred samples means nothing.
  constexpr double kLeastExcess = 0.05;
  const auto own = std::ranges::find(profiles, rank, &RankProfile::rank);
  const auto peer_count =
      std::ranges::count_if(profiles, [&](const RankProfile& p) { return peers.Contains(p.rank); });
  if (own == profiles.end() || peer_count == 0) return std::nullopt;

  // By line, since one function may both compute and wait.
  std::map<std::pair<std::string, int32_t>, double> usual;
  for (const RankProfile& profile : profiles) {
    if (!peers.Contains(profile.rank)) continue;
    for (const auto& [frame, share] : SharesOf(profile))
      usual[{frame.function, frame.line}] += share / static_cast<double>(peer_count);
  }
  std::optional<LostTime> worst;
  double excess = kLeastExcess;
  for (const auto& [frame, share] : SharesOf(*own)) {
    const double peers_share = usual[{frame.function, frame.line}];
    if (share - peers_share <= excess) continue;
    excess = share - peers_share;
    worst = {frame, share, peers_share};
  }
  return worst;
}

}  // namespace hangscope
