#include "collector/watchdog/incident_store.h"

#include <algorithm>
#include <ctime>

#include "collector/gather/saved_snapshot.h"
#include "collector/report/snapshot_folder.h"
#include "schemas/error.h"
#include "schemas/snapshot_file.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostBytes = 2UL << 30;
constexpr char kStampFormat[] = "%Y%m%d-%H%M%S-";

uintmax_t BytesIn(const fs::path& folder) {
  std::error_code gone;
  const uintmax_t size = fs::file_size(folder / kSnapshotFileName, gone);
  return gone ? 0 : size;
}

}  // namespace

// A folder that the user has renamed is theirs to keep.
std::vector<fs::path> IncidentStore::Folders() const {
  std::vector<std::pair<fs::file_time_type, fs::path>> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(root_, absent)) {
    const std::string name = entry.path().filename();
    tm ignored{};
    const char* rest = strptime(name.c_str(), kStampFormat, &ignored);
    const std::string_view state =
        rest == nullptr ? ""
                        : std::string_view(rest).substr(
                              0, std::string_view(rest).find_last_not_of("-0123456789") + 1);
    const bool ours =
        std::ranges::any_of(kJobStates, [&](JobState one) { return NameOf(one) == state; });
    const auto written = fs::last_write_time(entry.path() / kSnapshotFileName, absent);
    if (ours && !absent) found.emplace_back(written, entry.path());
  }
  std::ranges::sort(found, std::greater());
  std::vector<fs::path> folders(found.size());
  std::ranges::transform(found, folders.begin(), [](const auto& one) { return one.second; });
  return folders;
}

fs::path IncidentStore::Add(const Snapshot& snapshot, const Diagnosis& diagnosis) const {
  const time_t now = time(nullptr);
  tm local{};
  char stamp[32];
  strftime(stamp, sizeof(stamp), kStampFormat, localtime_r(&now, &local));
  const std::string name = stamp + std::string(NameOf(diagnosis.state));
  fs::path folder = root_ / name;
  std::error_code problem;
  for (int number = 2; fs::exists(folder, problem); ++number)
    folder = root_ / fmt::format("{}-{}", name, number);
  SaveSnapshotFolder(folder, snapshot, diagnosis);

  size_t count = 1;
  uintmax_t bytes = BytesIn(folder);
  for (const fs::path& older : Folders()) {
    if (older != folder && (++count > most_folders_ || (bytes += BytesIn(older)) > kMostBytes))
      fs::remove_all(older, problem);
  }
  return folder;
}

bool IncidentStore::Holds(const Snapshot& snapshot, const Diagnosis& diagnosis) const {
  const std::vector<fs::path> folders = Folders();
  if (folders.empty()) return false;
  try {
    const Snapshot saved = LoadSnapshot({folders.front()}).value();
    const RankDirectory& then = saved.looks.back().directory;
    const bool same_processes =
        std::ranges::any_of(snapshot.looks.back().directory, [&](const auto& entry) {
          const auto old = then.find(entry.first);
          return old != then.end() && old->second.host == entry.second.host &&
                 old->second.info.pid == entry.second.info.pid &&
                 old->second.info.start_ticks == entry.second.info.start_ticks;
        });
    const Diagnosis earlier = Diagnose(saved);
    const bool dying =
        std::ranges::any_of(then, [](const auto& entry) { return entry.second.info.Failed(); });
    return same_processes && (dying || earlier.Implicated() == diagnosis.Implicated());
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace hangscope
