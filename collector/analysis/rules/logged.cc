// `exited`, by lines of a log that are about no one rank: a host's trouble, an error of unknown
// origin, or an order from outside.
#include <algorithm>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/known_errors.h"
#include "schemas/summary/frames.h"

namespace hangscope {

std::vector<Claim> FindLoggedCauses(const Facts& facts, const WaitGraph&) {
  const Failure* failure = facts.failures.empty() ? nullptr : &facts.failures.back();
  if (facts.log == nullptr || (failure != nullptr && !failure->outright.empty())) return {};
  const JobLog& log = *facts.log;
  Claim claim{.kind = Kind::kExited,
              .state = JobState::kFailed,
              .answers = {{Check::kUnrequested, Truth::kYes}},
              .fallen = failure == nullptr ? RankSet() : failure->failed};
  const auto own = std::ranges::find_if(log.strays, [](const StrayError& stray) {
    const auto known = AttributionOf(stray.ending.exceptions);
    return !AreOfCommunication(stray.ending.exceptions) ||
           (known && known->domain == Domain::kCode);
  });
  if (log.cancellation) {
    claim.detail = LogDetail();
  } else if (!log.hosts.empty()) {
    for (const HostTrouble& host : log.hosts) claim.accused |= host.ranks;
    claim.answers[Check::kFirst] = YesOrUnknown(log.hosts.size() == 1);
    claim.detail = LogDetail{.host = log.hosts.data()};
  } else if (own != log.strays.end() || (failure == nullptr && !log.strays.empty())) {
    const StrayError& stray = own != log.strays.end() ? *own : log.strays.front();
    // It is most likely of a rank that has failed without a word.
    if (failure != nullptr) claim.accused = failure->own;
    claim.where = InnermostUserFrame(stray.frames);
    claim.detail = LogDetail{.stray = &stray};
  } else {
    return {};
  }
  return {claim};
}

}  // namespace hangscope
