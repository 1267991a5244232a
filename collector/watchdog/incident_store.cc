#include "collector/watchdog/incident_store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>

#include "collector/gather/files/saved_snapshot.h"
#include "collector/report/snapshot_folder.h"
#include "collector/watchdog/dated_names.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"
#include "schemas/base/unique_fd.h"
#include "schemas/snapshot/snapshot_file.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostBytes = 2UL << 30;
// It holds the time by our clock, which a file server's may not match, and the job's id.
constexpr char kOriginFileName[] = ".origin";

bool HasIncidentsName(const fs::path& folder) {
  const std::string name = folder.filename();
  tm ignored{};
  const char* after_stamp = strptime(name.c_str(), kStampFormat, &ignored);
  const std::string_view rest = after_stamp == nullptr ? "" : after_stamp;
  const std::string_view state = rest.substr(0, rest.find_last_not_of("-0123456789") + 1);
  return std::ranges::any_of(
      kJobStates, [&](JobState one) { return state == fmt::format("-{}", NameOf(one)); });
}

bool Passes(const fs::path& folder, const IncidentFilter& filter) {
  const fs::path path = folder / kOriginFileName;
  struct stat status {};
  // Root's files belong to somebody else on a file server that squashes root.
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (geteuid() != 0 && status.st_uid != geteuid()))
    return false;
  const std::string origin = ReadFile(path, 1 << 16).value_or("");
  const std::vector<std::string_view> lines = Split(origin, '\n');
  return lines.size() > 1 && ParseInteger(lines[0]).value_or(0) >= filter.since &&
         lines[1] == Printable(filter.job);
}

}  // namespace

IncidentStore::Added IncidentStore::Add(const Snapshot& snapshot, const Diagnosis& diagnosis,
                                        const std::string& job) {
  const time_t now = time(nullptr);
  const fs::path folder = MakeUnderFreeName(
      root_ / fmt::format("{}-{}", TimeStamp(), NameOf(diagnosis.state)), "",
      [&](const fs::path& path) { SaveSnapshotFolder(path, snapshot, diagnosis); });
  const UniqueFd origin(
      open((folder / kOriginFileName).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  WriteAll(origin.Get(), fmt::format("{}\n{}\n", now, Printable(job)));
  fsync(origin.Get());
  written_.push_back({folder, ContentsOf(folder)});
  return {folder, Prune()};
}

IncidentStore::Contents IncidentStore::ContentsOf(const fs::path& folder) {
  Contents contents;
  std::error_code gone;
  for (const auto& file : fs::directory_iterator(folder, gone))
    contents[file.path().filename()] = {file.file_size(gone), file.last_write_time(gone)};
  return contents;
}

// The first of a crash loop has the cause, so those in the middle go.
std::vector<fs::path> IncidentStore::Prune() {
  const auto bytes = [&] {
    uintmax_t sum = 0;
    for (Written& one : written_) sum += one.contents[std::string(kSnapshotFileName)].first;
    return sum;
  };
  const size_t never_removed = std::min<size_t>(limits_.first, 1) + 1;
  std::vector<fs::path> removed;
  while (written_.size() > limits_.first + limits_.latest ||
         (written_.size() > never_removed && bytes() > kMostBytes)) {
    const auto victim =
        written_.begin() + static_cast<int>(std::min(limits_.first, written_.size() - 2));
    if (ContentsOf(victim->folder) == victim->contents) {
      for (const auto& [name, state] : victim->contents) unlink((victim->folder / name).c_str());
      if (rmdir(victim->folder.c_str()) == 0) removed.push_back(victim->folder);
    }
    written_.erase(victim);
  }
  return removed;
}

std::vector<fs::path> IncidentsIn(const fs::path& root,
                                  const std::optional<IncidentFilter>& filter) {
  std::vector<std::pair<fs::file_time_type, fs::path>> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(root, absent)) {
    if (!HasIncidentsName(entry) || (filter && !Passes(entry, *filter))) continue;
    const auto written = fs::last_write_time(entry.path() / kSnapshotFileName, absent);
    if (!absent) found.emplace_back(written, entry.path());
  }
  std::ranges::sort(found, std::greater());
  std::vector<fs::path> folders(found.size());
  std::ranges::transform(found, folders.begin(), [](const auto& one) { return one.second; });
  return folders;
}

bool IsSameIncident(const fs::path& folder, const Snapshot& snapshot, const Diagnosis& diagnosis) {
  try {
    const Snapshot saved = LoadSnapshot({folder}).value();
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
