// Makes a snapshot from saved files, as users have them.
#pragma once

#include <string>
#include <vector>

#include "schemas/snapshot/snapshot.h"

namespace hangscope {

struct SavedEvidence {
  Snapshot snapshot;
  std::vector<std::string> inputs;  // the files that it rests on, or that were set aside
  std::vector<std::string> notes;   // what was set aside or read in another way than it is named
};

// A saved snapshot, or else PyTorch's dumps of the newest run. Passes over other files. A rank
// without a dump of that run is unheard; one whose dump cannot be read is only unanswered. Throws
// Error if there is no dump, or if whose a dump is cannot be told.
SavedEvidence LoadEvidence(const std::vector<std::string>& paths);

}  // namespace hangscope
