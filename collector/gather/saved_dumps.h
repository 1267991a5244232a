// Makes a snapshot from folders of PyTorch's dumps, as users have them.
#pragma once

#include <string>
#include <vector>

#include "schemas/snapshot.h"

namespace hangscope {

// Searches folders at any depth, and passes over files that are not dumps. A rank whose dump is
// missing or unreadable is listed as unanswered. Throws Error if there is no dump, or if whose a
// dump is cannot be told.
Snapshot LoadDumps(const std::vector<std::string>& paths);

}  // namespace hangscope
