// Reopens what the watchdog or `diagnose --save` has written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schemas/snapshot.h"

namespace hangscope {

// Takes a snapshot's file under any name, its folder or a file in that, or a folder that holds just
// one such. Nothing if the paths hold none. Throws Error if they hold several, or it is damaged.
std::optional<Snapshot> LoadSnapshot(const std::vector<std::string>& paths);

}  // namespace hangscope
