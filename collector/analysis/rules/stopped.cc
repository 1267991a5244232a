// `stopped`: a signal or a debugger has stopped the process.
#include "collector/analysis/rules/rules.h"

namespace hangscope {

std::vector<Claim> FindStopped(const Facts& facts, const WaitGraph&) {
  std::vector<Claim> claims;
  for (const auto& [line, ranks] : ByPlace(facts, facts.stopped)) {
    // A scheduler suspends a job by stopping all of it, and so may a driver a world.
    const RankSet world = facts.WorldsOf(ranks) - facts.unheard;
    const bool suspended = facts.stopped.size() > 1 && Within(world, facts.stopped);
    claims.push_back({.kind = Kind::kStopped,
                      .accused = ranks,
                      .cause = {ranks},
                      .answers = {{Check::kOthersRun, YesOrNo(!suspended)}},
                      .where = line,
                      .dead_end = true});
  }
  return claims;
}

}  // namespace hangscope
