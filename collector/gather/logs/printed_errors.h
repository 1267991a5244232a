// What an error in a log amounts to. Healthy jobs print tracebacks too.
#pragma once

#include "collector/gather/logs/log_events.h"

namespace hangscope {

// `labelled` is for one with "[rankN]:" before it.
bool IsFatal(const PrintedError& error, bool labelled, const LogEvents& events);
// A process has then exited with a status, as when Hydra has caught an error and printed it.
bool WasCaughtBeforeAnExit(const PrintedError& error, const LogEvents& events);
bool ComesOfTermination(const PrintedError& error);

std::string MaskedText(const PrintedError& error);
// For one that names no rank. `worker` is its lines' label.
StrayError AsStray(const PrintedError& error, std::string_view worker);

}  // namespace hangscope
