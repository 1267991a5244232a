#include "collector/gather/files/saved_snapshot.h"

#include <filesystem>
#include <set>

#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/snapshot/snapshot_file.h"

namespace hangscope {

namespace fs = std::filesystem;

std::optional<fs::path> FindSnapshot(const std::vector<std::string>& paths) {
  std::set<fs::path> files;
  std::error_code absent;
  const auto add = [&](const fs::path& file) {
    return fs::is_regular_file(file, absent) && (files.insert(fs::canonical(file, absent)), true);
  };
  for (const fs::path path : paths) {
    if (fs::is_regular_file(path, absent)) {
      const bool in_its_folder =
          path.filename() == "verdict.json" || path.filename() == "report.txt" ||
          path.filename() == "report.html" || path.filename() == kSnapshotFileName;
      if (in_its_folder) add(path.parent_path() / kSnapshotFileName);
      if (!in_its_folder && IsSnapshotFile(ReadFile(path, 64).value_or(""))) add(path);
    } else if (!add(path / kSnapshotFileName)) {
      for (const auto& entry : fs::directory_iterator(path, absent))
        add(entry.path() / kSnapshotFileName);
    }
  }
  if (files.empty()) return std::nullopt;
  const fs::path& last = *files.rbegin();
  if (files.size() > 1)
    throw Error("these paths hold {} snapshots: name one, such as {}", files.size(),
                last.parent_path().string());
  return last;
}

Snapshot ReadSnapshot(const SavedFile& file) try {
  std::string bytes;
  ReadInto(bytes, file.Open(), kMaxSnapshotBytes);
  return ReadSnapshotFile(bytes);
} catch (const Error& error) {
  throw Error("cannot read {}: {}", file.path, error.what());
}

std::optional<Snapshot> LoadSnapshot(const std::vector<std::string>& paths) {
  const auto file = FindSnapshot(paths);
  return file ? std::optional(ReadSnapshot({*file})) : std::nullopt;
}

}  // namespace hangscope
