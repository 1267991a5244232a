// An incident's folder, or that of `--save`: a verdict, its report and the snapshot behind them.
// The calls that save throw Error.
#pragma once

#include <filesystem>

#include "collector/report/words/diagnosis.h"

namespace hangscope {

// A hidden name in the same folder, which no other process or host will choose.
std::filesystem::path DraftBeside(const std::filesystem::path& path);

// A new folder appears whole or not at all.
void SaveSnapshotFolder(const std::filesystem::path& folder, const Snapshot& snapshot,
                        const Diagnosis& diagnosis);
// Into a folder that is there, and stays the same one. It replaces no file.
void FillSnapshotFolder(const std::filesystem::path& folder, const Snapshot& snapshot,
                        const Diagnosis& diagnosis);

using Files = std::vector<std::pair<std::string_view, std::string>>;  // names and contents
// As SaveSnapshotFolder.
void SaveFolder(const std::filesystem::path& folder, const Files& files);

}  // namespace hangscope
