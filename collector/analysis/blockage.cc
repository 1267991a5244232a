#include "collector/analysis/blockage.h"

#include <algorithm>
#include <functional>

#include "collector/analysis/cycles_and_stalls.h"
#include "collector/analysis/roots.h"

namespace hangscope {
namespace {

// In a ring, a rank that stalls starves the next, so of two neighbours one may be healthy.
bool HasNeighbours(const RankSet& ranks, const RankSet& members) {
  const std::vector<Rank> order = members.ToVector();
  for (size_t i = 0; i < order.size(); ++i) {
    if (ranks.Contains(order[i]) && ranks.Contains(order[(i + 1) % order.size()])) return true;
  }
  return false;
}

// Ranks that still hold, as their oldest operation, a collective that their peers have finished.
RankSet FindHolders(const Waits& waits, const RankSet& mismatched) {
  RankSet holders;
  for (const Wait& wait : waits.all) {
    // In a broadcast, a healthy rank can be left holding the part of one that takes another root.
    if (!wait.needs_all || wait.finished.empty() || !wait.missing.empty() || wait.opaque) continue;
    const RankSet oldest = wait.waiters - wait.queued;
    if (!(oldest & mismatched).empty()) continue;
    const RankSet& members = wait.table->group.members;
    if (!HasNeighbours(members - wait.finished, members) || wait.peers_went_on) holders |= oldest;
  }
  return holders;
}

// An operation posted ahead of time, such as an irecv, can close a cycle that does not exist. A
// rank in one that is plainly doing something else is not held by it.
RankSet FindBystanders(const Evidence& evidence, const WaitGraph& graph) {
  RankSet bystanders;
  for (const Sink& sink : graph.Sinks()) {
    if (sink.ranks.empty() || sink.waits.empty()) continue;
    bystanders |= evidence.Where(sink.ranks, std::mem_fn(&RankEvidence::PlainlyNotWaiting));
  }
  return bystanders;
}

}  // namespace

std::vector<Finding> FindBlockages(const Evidence& evidence, std::vector<Finding>& mismatches) {
  const Waits waits = FindWaits(evidence);
  RankSet mismatched;
  for (const Finding& finding : mismatches) mismatched |= finding.Implicated() | finding.waiting;
  const RankSet holders = FindHolders(waits, mismatched);
  const WaitGraph graph(waits, holders | FindBystanders(evidence, WaitGraph(waits, holders)));
  const Scene scene{evidence, waits, graph};

  RankSet explained;
  for (Finding& mismatch : mismatches) {
    Finding traced;
    graph.Trace({mismatch.Implicated() | mismatch.waiting}, traced);
    const RankSet stuck = evidence.Where(mismatch.waiting, [&](const RankEvidence& its) {
      return its.records != nullptr && graph.Waiting(its.records->rank);
    });
    explained |= mismatch.Implicated();
    mismatch.waiting = stuck | traced.waiting;
    if (!stuck.empty()) mismatch.chain = {{stuck, mismatch.Implicated()}};
    mismatch.chain.insert(mismatch.chain.end(), traced.chain.begin(), traced.chain.end());
    for (const Rank rank : (stuck | mismatch.Implicated()).ToVector()) {
      mismatch.stuck |= graph.Waiting(rank);
      for (const size_t index : waits.of_rank[rank])
        mismatch.seconds = std::max(mismatch.seconds, waits.all[index].seconds);
    }
  }

  RankSet roots = holders | evidence.Where([](const RankEvidence& its) { return its.stopped; });
  std::vector<Sink> tangles;
  std::vector<Sink> opaque;
  for (Sink& sink : graph.Sinks()) {
    if (sink.waits.empty()) {
      roots |= sink.ranks;
      continue;
    }
    const bool consequence = std::ranges::any_of(
        sink.waits, [&](size_t index) { return !(waits.all[index].waiters & mismatched).empty(); });
    if (consequence) continue;
    (sink.ranks.empty() && waits.all[sink.waits[0]].opaque ? opaque : tangles)
        .push_back(std::move(sink));
  }

  RootFindings found = JudgeRoots(scene, roots - explained, holders);
  std::vector<Finding> findings = std::move(found.clear);
  std::ranges::move(JudgeCyclesAndStalls(scene, tangles), std::back_inserter(findings));
  // What we cannot see into may well be waiting for a cause that we can.
  if (!mismatches.empty() || !findings.empty()) return findings;
  findings = JudgeUnseen(scene, found.unseen, opaque.empty());
  std::ranges::move(JudgeCyclesAndStalls(scene, opaque), std::back_inserter(findings));
  return findings;
}

}  // namespace hangscope
