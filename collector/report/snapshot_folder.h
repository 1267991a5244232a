// A folder with a verdict, its report and the snapshot behind them. Both calls throw Error.
#pragma once

#include <filesystem>

#include "collector/analysis/diagnosis.h"

namespace hangscope {

// It appears whole or not at all. It may replace an empty folder.
void SaveSnapshotFolder(const std::filesystem::path& folder, const Snapshot& snapshot,
                        const Diagnosis& diagnosis);
// Replaces each file whole.
void ReviseSnapshotFolder(const std::filesystem::path& folder, const Snapshot& snapshot,
                          const Diagnosis& diagnosis);

}  // namespace hangscope
