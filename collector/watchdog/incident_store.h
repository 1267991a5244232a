// One folder that incidents or periodic snapshots go into. Other jobs and their users may keep
// things there too, so it removes only what it has itself written and nobody has touched since.
// Every call can block for as long as the file system does.
#pragma once

#include <filesystem>
#include <map>

#include "collector/report/words/diagnosis.h"

namespace hangscope {

class IncidentStore {
 public:
  // How many of those that it writes are kept.
  struct Limits {
    size_t first = 0;
    size_t latest = 0;
  };
  struct Added {
    std::filesystem::path folder;
    std::vector<std::filesystem::path> removed;
  };

  IncidentStore(std::filesystem::path root, Limits limits)
      : root_(std::move(root)), limits_(limits) {}

  // `job` is its id. Throws Error.
  Added Add(const Snapshot& snapshot, const Diagnosis& diagnosis, const std::string& job);

 private:
  // Each file's size and time.
  using Contents = std::map<std::string, std::pair<uintmax_t, std::filesystem::file_time_type>>;
  struct Written {
    std::filesystem::path folder;
    Contents contents;
  };

  static Contents ContentsOf(const std::filesystem::path& folder);
  std::vector<std::filesystem::path> Prune();

  const std::filesystem::path root_;
  const Limits limits_;
  std::vector<Written> written_;  // the oldest first
};

// Those of this user's job with this id, from `since` on, in seconds since the epoch.
struct IncidentFilter {
  std::string job;
  int64_t since = 0;
};

// The newest first.
std::vector<std::filesystem::path> IncidentsIn(const std::filesystem::path& root,
                                               const std::optional<IncidentFilter>& filter);

// Whether it is of the same processes and findings, as an earlier watchdog would leave it.
bool IsSameIncident(const std::filesystem::path& folder, const Snapshot& snapshot,
                    const Diagnosis& diagnosis);

}  // namespace hangscope
