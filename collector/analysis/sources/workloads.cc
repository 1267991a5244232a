// What each rank has to do in a step, and which ranks have the same part to play.
#include <algorithm>

#include "collector/analysis/sources/sources.h"
#include "collector/analysis/sources/spot_shares.h"
#include "collector/analysis/sources/trend.h"

namespace hangscope {
namespace {

// A few are a set-up, or a gathering of results.
constexpr int kLeastTransfers = 8;

using Peers = std::map<Rank, int>;  // with the count of transfers

// A trace names no peer, but a pipeline has a group of its own there.
Peers PeersOf(Rank rank, const RankCollectives& records) {
  Peers peers;
  std::map<uint32_t, int> unnamed;
  for (const CollectiveRecord& record : records.records) {
    const Call& call = records.calls[record.call];
    if (call.p2p) ++(call.peer == kNoPeer ? unnamed[record.group] : peers[call.peer]);
  }
  for (const auto& [group, count] : peers.empty() ? unnamed : std::map<uint32_t, int>()) {
    const RankSet& members = records.groups[group].members;
    const RankSet lower = members & RankSet::FirstN(rank);
    const RankSet higher = members - RankSet::FirstN(rank + 1);
    if (!lower.empty()) peers[lower.Ranges().back().last] = count;
    if (!higher.empty()) peers[higher.First()] = count;
  }
  int most = 0;
  for (const auto& [peer, count] : peers) most = std::max(most, count);
  // The loss, or tied weights, may go to any stage once a step.
  std::erase_if(peers, [&](const auto& peer) {
    return peer.second < kLeastTransfers || 3 * peer.second < most;
  });
  return peers;
}

// Stages rise with the rank. Empty if these ranks talk in any other way: in a ring, all play the
// same part. An interleaved pipeline closes too, but its last link carries less.
std::vector<Rank> ChainFrom(Rank first, const std::map<Rank, Peers>& peers) {
  std::vector<Rank> chain = {first};
  const Peers& heads = peers.at(first);
  if (heads.empty() || heads.size() > 2 || heads.begin()->first <= first) return {};
  const bool closed = heads.size() == 2;
  if (closed && 10 * heads.rbegin()->second > 8 * heads.begin()->second) return {};
  for (Rank next = heads.begin()->first; peers.contains(next);) {
    Peers others = peers.at(next);
    if (others.erase(chain.back()) == 0) break;
    chain.push_back(next);
    if (closed && next == heads.rbegin()->first) others.erase(first);
    if (others.empty()) return chain;
    if (others.size() > 1 || others.begin()->first <= next) break;
    next = others.begin()->first;
  }
  return {};
}

Glimpse GlimpseOf(const Timeline& timeline) {
  constexpr size_t kLatest = 100;
  const auto samples = std::span(timeline.samples).last(std::min(timeline.samples.size(), kLatest));
  Glimpse glimpse{static_cast<double>(samples.size())};
  for (const SpotSample& sample : samples)
    glimpse.spots[timeline.spots[sample.spot]] += 1 / glimpse.samples;
  return glimpse;
}

}  // namespace

void AddPipelines(Facts& facts) {
  if (std::ranges::none_of(facts.summary->groups, &GroupSummary::has_transfers)) return;
  std::map<Rank, Peers> peers;
  for (const Rank rank :
       facts.Where(facts.all_ranks, [](const RankFacts& its) { return its.records; }).ToVector())
    peers[rank] = PeersOf(rank, *facts[rank].records);
  std::map<std::pair<const World*, size_t>, Pipeline> alike;
  for (const auto& [rank, its_peers] : peers) {
    const std::vector<Rank> chain = ChainFrom(rank, peers);
    if (chain.empty()) continue;
    Pipeline& stages = alike[{WorldOf(facts.worlds, rank), chain.size()}];
    stages.resize(chain.size());
    for (size_t stage = 0; stage < chain.size(); ++stage) stages[stage].Add(chain[stage]);
  }
  for (auto& [key, stages] : alike) facts.pipelines.push_back(std::move(stages));
}

void AddWorkloads(Facts& facts) {
  // An end is noticed late, or a recv is posted ahead.
  constexpr double kIdleTimeNoise = 0.03;
  facts.trends = TrendsOf(facts.steps, facts.worlds);
  for (const StepHistory& history : facts.steps) {
    facts.glimpses[history.rank] = GlimpseOf(history.recent);
    auto spell = facts.all_ranks.Contains(history.rank) ? LatestSpellOf(history) : std::nullopt;
    if (!spell || spell->samples == 0) continue;
    Workload& workload = facts.workloads[history.rank] = std::move(spell->workload);
    workload.timeline = history.recent;
    if (!facts.UsesGpus()) continue;
    // Where the host is tells little of what its GPU does.
    const Summary::Row* row = facts[history.rank].row;
    const FreeTime free = row == nullptr ? FreeTime() : row->rhythm.free;
    workload.work = free.steady && free.both_ways ? free.share : 0;
    workload.noise = kIdleTimeNoise;
    workload.by_idle_time = true;
  }
}

}  // namespace hangscope
