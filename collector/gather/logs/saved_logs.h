// Console logs, as one more source for a snapshot.
#pragma once

#include "collector/gather/files/saved_files.h"
#include "schemas/snapshot/snapshot.h"

namespace hangscope {

// Going by its name, since a folder may hold data sets too.
bool MayBeLog(const SavedFile& file);

// Adds how each rank has ended to `snapshot`, which may be of dumps or else empty. Returns false,
// with an empty `log`, if nothing has failed. Throws Error.
bool AddLogs(std::vector<SavedFile> files, Snapshot& snapshot, std::vector<std::string>& notes);

}  // namespace hangscope
