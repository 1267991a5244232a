// The one migration from the snapshots of release 0.1.0.
#pragma once

#include "schemas/snapshot/snapshot.h"

namespace hangscope {

// Takes the file's content, decompressed. Throws Error.
Snapshot ReadFormat1(std::string_view bytes);

}  // namespace hangscope
