// The waits that a log's timeouts tell of. Silence in a log is unknown, never no.
#include "collector/analysis/sources/sources.h"

namespace hangscope {

void AddLoggedWaits(Facts& facts) {
  if (facts.log == nullptr || facts.failures.empty() || !facts.failures.back().outright.empty() ||
      !facts.log->hosts.empty())
    return;
  // Dumps beside the log know more.
  if (facts.recorded) {
    for (Wait& wait : facts.waits.all) wait.timed_out = true;
    return;
  }
  for (const LoggedWait& logged : facts.log->waits) {
    Wait wait{.type = Wait::kLogged, .waiters = logged.waiters, .missing = logged.missing};
    wait.sequence = logged.sequence;
    wait.logged = &logged;
    wait.opaque = logged.missing.empty() && !logged.complete;
    wait.timed_out = true;
    // Of several, some may wait for the others in a group that has not timed out yet.
    if (logged.complete && logged.missing.size() == 1) facts.communicating.Set(logged.idle, false);
    AddWait(std::move(wait), 0, facts);
  }
}

}  // namespace hangscope
