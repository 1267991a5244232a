// `stopped`: a signal or a debugger has stopped the process.
#include "collector/analysis/rules/rules.h"

namespace hangscope {

std::vector<Claim> FindStopped(const Facts& facts, const WaitGraph&) {
  // A scheduler suspends a job by stopping all of it.
  const bool suspended = facts.stopped.size() > 1 && facts.stopped == facts.world - facts.unheard;
  std::vector<Claim> claims;
  for (const auto& [line, ranks] : ByPlace(facts, facts.stopped)) {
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
