#include "collector/gather/saved_dumps.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <thread>

#include "collector/gather/dump_file.h"
#include "collector/gather/dump_names.h"
#include "schemas/error.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 1 << 20;
// A name with a larger number in it holds a date or a pid, not a rank.
constexpr Rank kMaxRanksWithoutDump = 1 << 17;

std::vector<DumpFile> ListFiles(const std::vector<std::string>& paths) {
  // By real path, so that a file named twice is read once.
  std::map<fs::path, fs::path> found;
  std::error_code problem;
  const auto add = [&](const fs::path& file) {
    found.emplace(fs::canonical(file, problem), file);
    if (found.size() > kMaxFiles)
      throw Error("over {} files: name the folder that holds the dumps", kMaxFiles);
  };
  for (const std::string& path : paths) {
    const fs::file_status status = fs::status(path, problem);
    if (problem) throw Error("cannot read {} ({}): check the path", path, problem.message());
    if (!fs::is_directory(status)) {
      add(path);
      continue;
    }
    for (const auto& entry : fs::recursive_directory_iterator(
             path, fs::directory_options::follow_directory_symlink |
                       fs::directory_options::skip_permission_denied)) {
      if (entry.is_regular_file(problem)) add(entry.path());
    }
  }
  std::vector<DumpFile> files;
  files.reserve(found.size());
  for (const auto& [real, shown] : found) files.push_back({shown});
  return files;
}

void ReadAll(std::vector<DumpFile>& files) {
  constexpr unsigned kMostThreads = 8;
  std::atomic<size_t> next = 0;
  const auto read = [&] {
    DumpFileReader reader;
    for (size_t index = 0; (index = next++) < files.size();) reader.Read(files[index]);
  };
  std::vector<std::jthread> threads;
  for (unsigned i = 1; i < std::min(std::thread::hardware_concurrency(), kMostThreads); ++i)
    threads.emplace_back(read);
  read();
}

// A file that cannot be read is a damaged dump if it is named like a good one.
void DropOtherFiles(std::vector<DumpFile>& files, const std::vector<std::string>& paths) {
  std::set<std::string> patterns;
  for (const DumpFile& file : files) {
    if (file.records) patterns.insert(NamePattern(file.path));
  }
  if (patterns.empty()) {
    const std::string example =
        files.empty() ? "" : fmt::format(" ({}: {})", files[0].path.string(), files[0].problem);
    throw Error(
        "no flight recorder dump in {}{}: give the folder that TORCH_FR_DUMP_TEMP_FILE points into",
        Join(paths, ", "), example);
  }
  std::erase_if(files,
                [&](const DumpFile& file) { return !patterns.contains(NamePattern(file.path)); });
}

std::map<Rank, DumpFile*> AssignRanks(std::vector<DumpFile>& files) {
  std::vector<fs::path> paths;
  paths.reserve(files.size());
  for (const DumpFile& file : files) paths.push_back(file.path);
  const auto ranks = RanksFromNames(paths);
  std::map<Rank, DumpFile*> by_rank;
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string name = files[i].path;
    if (!ranks[i])
      throw Error("cannot tell whose dump {} is: put its global rank in its name, such as rank_3",
                  name);
    const Rank rank = *ranks[i];
    const auto [entry, added] = by_rank.emplace(rank, &files[i]);
    if (!added) {
      throw Error(
          "{} and {} are both dumps of rank {}: remove one or, if those numbers count within a "
          "host, rename the files by global rank",
          entry->second->path.string(), name, rank);
    }
  }
  for (const auto& [rank, file] : by_rank) {
    if (!file->records) continue;
    for (const ProcessGroup& group : file->records->groups) {
      if (group.members.empty() || group.members.Contains(rank)) continue;
      throw Error(
          "{} is named for rank {}, but holds records of a group of {}: rename it by its global "
          "rank",
          file->path.string(), rank, group.members.Label());
    }
  }
  if (by_rank.rbegin()->first - std::ssize(by_rank) > kMaxRanksWithoutDump) {
    throw Error("the number in {} is too large for a rank: rename the files by global rank",
                by_rank.rbegin()->second->path.string());
  }
  return by_rank;
}

}  // namespace

Snapshot LoadDumps(const std::vector<std::string>& paths) {
  std::vector<DumpFile> files = ListFiles(paths);
  ReadAll(files);
  DropOtherFiles(files, paths);
  const std::map<Rank, DumpFile*> by_rank = AssignRanks(files);

  Snapshot snapshot{.world_size = by_rank.rbegin()->first + 1};
  for (const DumpFile& file : files)
    snapshot.world_size = std::max(snapshot.world_size, file.least_world_size);
  if (snapshot.world_size - std::ssize(by_rank) > 8 * kMaxRanksWithoutDump) {
    throw Error("the dumps speak of {} ranks, and only {} are here", snapshot.world_size,
                by_rank.size());
  }
  const RankSet world = RankSet::FirstN(snapshot.world_size);
  Look& look = snapshot.looks.emplace_back();
  RankSet with_files;
  for (const auto& [rank, file] : by_rank) {
    with_files.Add(rank);
    if (!file->records) {
      look.unanswered.push_back(
          {{rank}, fmt::format("{}: {}", file->path.string(), file->problem)});
      continue;
    }
    RankCollectives& records = look.collectives.emplace_back(std::move(*file->records));
    records.rank = rank;
    for (ProcessGroup& group : records.groups) {
      if (group.name == kDefaultGroup && group.members.empty()) group.members = world;
    }
  }
  AddUnanswered(look.unanswered, world - with_files, "its dump is missing");
  for (const Unanswered& item : look.unanswered) look.unheard |= item.ranks;
  return snapshot;
}

}  // namespace hangscope
