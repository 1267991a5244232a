// A snapshot on disk. docs/watchdog.md describes the format, which every later release must read.
#pragma once

#include <string>
#include <string_view>

#include "schemas/snapshot/snapshot.h"

namespace hangscope {

inline constexpr std::string_view kSnapshotFileName = "snapshot.hangscope";
inline constexpr size_t kMaxSnapshotBytes = 2UL << 30;

std::string WriteSnapshotFile(const Snapshot& snapshot);
bool IsSnapshotFile(std::string_view head);
// Throws Error.
Snapshot ReadSnapshotFile(std::string_view bytes);

}  // namespace hangscope
