// Reopens what the watchdog or `diagnose --save` has written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/gather/files/saved_files.h"
#include "schemas/snapshot/snapshot.h"

namespace hangscope {

// Takes a snapshot's file under any name, its folder or a file in that, or a folder that holds just
// one such. Nothing if the paths hold none. Throws Error if they hold several.
std::optional<std::filesystem::path> FindSnapshot(const std::vector<std::string>& paths);
// Throws Error.
Snapshot ReadSnapshot(const SavedFile& file);
// Both of those.
std::optional<Snapshot> LoadSnapshot(const std::vector<std::string>& paths);

}  // namespace hangscope
