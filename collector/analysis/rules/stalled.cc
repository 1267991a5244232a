// `stalled`: every member has entered, and it does not finish. That is never a dead end, since RDMA
// and a GPU's work cannot be seen to stand still.
#include "collector/analysis/rules/rules.h"

namespace hangscope {

std::vector<Claim> FindStalls(const Facts& facts, const WaitGraph& graph) {
  std::vector<Claim> claims;
  for (const auto& [line, ranks] : ByPlace(facts, graph.Holders())) {
    const size_t held = facts.waits.of_rank[ranks.First()].front();
    const bool over = facts.waits.all[held].may_be_over && graph.Trace({ranks}).waiting.empty();
    claims.push_back({.kind = Kind::kStalled,
                      .accused = ranks,
                      .cause = {ranks, {held}},
                      .answers = {{Check::kSingledOut, YesOrNo(!over)}},
                      .where = line});
  }
  for (const Sink& sink : graph.Stalls()) {
    const Wait& wait = facts.waits.all[sink.waits.front()];
    // The odd ones are no more than suspects: a kernel in their way may wait for another rank, and
    // of two that are left, one may be starving the next.
    Claim claim{.kind = Kind::kStalled,
                .accused = wait.odd,
                .cause = {{}, sink.waits},
                .may_follow = wait.opaque};
    // From the host, long work ahead of it looks like an endless kernel, and like a dead link.
    if (wait.may_be_queued) claim.state = JobState::kSlow;
    if (wait.may_be_work) claim.state = JobState::kUnknown;
    if (wait.Connects() || Overlap(wait.waiters, facts.transferring)) {
      claim.state = JobState::kSlow;
      claim.accused = {};
    }
    if (const auto places = ByPlace(facts, wait.awaited != nullptr ? wait.waiters : claim.accused);
        (wait.Presumed() || wait.awaited != nullptr) && places.size() == 1)
      claim.where = places.begin()->first;
    if (const RankSet peers = wait.waiters - wait.odd;
        wait.Presumed() && claim.where && !peers.empty()) {
      const Rank odd = wait.odd.First();
      PointAt(FindBranching(odd, facts[odd].stack, peers.First(), facts[peers.First()].stack),
              claim);
    }
    claims.push_back(std::move(claim));
  }
  return claims;
}

}  // namespace hangscope
