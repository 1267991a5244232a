#include "collector/gather/files/saved_dumps.h"

#include <algorithm>
#include <set>

#include "collector/analysis/verdict/verdict.h"
#include "collector/gather/files/dump_names.h"
#include "collector/gather/files/dump_owners.h"
#include "collector/gather/files/dump_runs.h"
#include "collector/gather/files/eras.h"
#include "collector/gather/files/saved_snapshot.h"
#include "collector/gather/logs/saved_logs.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// A name with a larger number in it holds a date or a pid, not a rank.
constexpr Rank kMaxRanksWithoutDump = 1 << 17;

void ReadAll(std::vector<SavedFile> files, std::vector<DumpFile>& into) {
  const size_t first = into.size();
  into.resize(first + files.size());
  ForEachInParallel(files.size(), [&](size_t index) {
    thread_local DumpFileReader reader;
    reader.Read(into[first + index] = {std::move(files[index])});
  });
}

bool SomeAreMissing(const std::vector<DumpFile>& dumps) {
  Rank size = 1;
  for (const DumpFile& dump : dumps) size = std::max(size, dump.least_world_size);
  return std::ranges::count_if(dumps, [](const DumpFile& dump) { return !!dump.records; }) < size;
}

[[noreturn]] void RefuseWithoutDumps(const std::vector<std::string>& paths,
                                     const std::vector<DumpFile>& files,
                                     const std::vector<SkippedFile>& unsearched) {
  const auto likeliest = std::ranges::max_element(files, {}, [](const DumpFile& dump) {
    return std::pair(dump.looks, !BaseName(dump.file.path).starts_with('.'));
  });
  std::string example;
  if (!files.empty()) example = fmt::format(" ({}: {})", likeliest->file.path, likeliest->problem);
  if (!unsearched.empty())
    example = fmt::format(" ({}: {})", unsearched[0].path, unsearched[0].reason);
  throw Error(
      "no flight recorder dump in {}{}: give the job's log, or the folder that "
      "TORCH_FR_DUMP_TEMP_FILE points into",
      Join(paths, ", "), example);
}

// A file that cannot be read is a rank's dump if it is named like a good one. If it only looks like
// a dump, it could be anyone's.
void DropOtherFiles(std::vector<DumpFile>& files, std::vector<SkippedFile>& unsearched) {
  std::set<std::string> patterns;
  for (const DumpFile& dump : files) {
    if (dump.records) patterns.insert(NamePattern(dump.file.path));
  }
  std::erase_if(files, [&](const DumpFile& dump) {
    if (patterns.contains(NamePattern(dump.file.path))) return false;
    if (dump.looks == DumpFile::kLikeDump) unsearched.push_back({dump.file.path, dump.problem});
    return true;
  });
}

std::string WhyOld(const Age& age) {
  return fmt::format("it is from an earlier run, {} older than the newest dump{}",
                     DescribeGap(age.behind_ns),
                     age.run == Age::kEarlier ? "" : ", unless its host's clock is off");
}

class SnapshotMaker {
 public:
  SnapshotMaker(std::vector<DumpFile>& dumps, const std::vector<SkippedFile>& unsearched,
                std::vector<std::string>& notes)
      : dumps_(dumps), ages_(AgesOf(dumps)), unsearched_(unsearched), notes_(notes) {}

  Snapshot Run() && {
    std::vector<DumpFile*> current;
    for (DumpFile& dump : dumps_) {
      if (AgeOf(dump).run != Age::kEarlier) current.push_back(&dump);
    }
    owners_ = OwnersOf(current, notes_);
    FindWorld();
    Look& look = snapshot_.looks.emplace_back();
    RankSet doubted;
    for (const auto& [rank, dump] : owners_) {
      if (!dump->records || AgeOf(*dump).run == Age::kLikelyEarlier) {
        AddUnknown(rank, look);
        continue;
      }
      if (AgeOf(*dump).run == Age::kLikelyNewest) doubted.Add(rank);
      RankCollectives& records = look.collectives.emplace_back(*std::move(dump->records));
      records.rank = rank;
      for (ProcessGroup& group : records.groups) {
        if (group.name == kDefaultGroup && group.members.empty()) group.members = world_;
      }
    }
    AddMissing(look);
    if (!doubted.empty()) Weigh(doubted);
    return std::move(snapshot_);
  }

 private:
  const Age& AgeOf(const DumpFile& dump) const { return ages_[&dump - dumps_.data()]; }

  void FindWorld() {
    const auto [last, its_dump] = *owners_.rbegin();
    if (last - std::ssize(owners_) > kMaxRanksWithoutDump) {
      throw Error("the number in {} is too large for a rank: rename the files by global rank",
                  its_dump->file.path);
    }
    Rank& size = snapshot_.world_size = last + 1;
    for (const auto& [rank, dump] : owners_) size = std::max(size, dump->least_world_size);
    if (size - std::ssize(owners_) > 8 * kMaxRanksWithoutDump)
      throw Error("the dumps speak of {} ranks, and only {} are here", size, owners_.size());
    world_ = RankSet::FirstN(size);
  }

  void AddUnknown(Rank rank, Look& look) const {
    const DumpFile& dump = *owners_.at(rank);
    look.unanswered.push_back({{rank},
                               Reason::Other(dump.file.path + ": " +
                                             (dump.records ? WhyOld(AgeOf(dump)) : dump.problem))});
  }

  void AddMissing(Look& look) {
    RankSet present;
    for (const auto& [rank, dump] : owners_) present.Add(rank);
    RankSet missing = world_ - present;
    if (unsearched_.empty()) look.unheard = missing;
    for (const DumpFile& dump : dumps_) {
      if (AgeOf(dump).run != Age::kEarlier) continue;
      const std::string why = dump.file.path + ": " + WhyOld(AgeOf(dump));
      if (!missing.Contains(dump.rank)) {
        notes_.push_back("set aside " + why);
        continue;
      }
      look.unanswered.push_back({{dump.rank}, Reason::Other(why)});
      missing = missing - RankSet{dump.rank};
    }
    AddUnanswered(look.unanswered, missing,
                  Reason::Other(unsearched_.empty()
                                    ? "its dump is missing"
                                    : fmt::format("its dump is missing, unless {} holds it: {}",
                                                  unsearched_[0].path, unsearched_[0].reason)));
  }

  // These ranks' clocks are behind, or else their dumps are left from a run that went the same way.
  // So where the newer dumps have a culprit of their own, these may not add another.
  void Weigh(const RankSet& doubted) {
    Snapshot without = snapshot_;
    Look& look = without.looks.back();
    std::erase_if(look.collectives,
                  [&](const RankCollectives& records) { return doubted.Contains(records.rank); });
    const RankSet unheard = std::exchange(look.unheard, look.unheard | doubted);
    const Verdict cautious = Judge(without);
    const bool harmless = Within(cautious.Culprits(), doubted) ||
                          Within(Judge(snapshot_).Culprits(), cautious.Implicated());
    if (harmless) {
      const DumpFile& first = *owners_.at(doubted.First());
      return notes_.push_back(fmt::format(
          "took the clock of {} to be behind, since {} is {} older than the newest dump, yet fits",
          doubted.Label(), first.file.path, DescribeGap(AgeOf(first).behind_ns)));
    }
    look.unheard = unheard;
    for (const Rank rank : doubted.ToVector()) AddUnknown(rank, look);
    snapshot_ = std::move(without);
  }

  std::vector<DumpFile>& dumps_;
  const std::vector<Age> ages_;
  const std::vector<SkippedFile>& unsearched_;
  std::vector<std::string>& notes_;
  std::map<Rank, DumpFile*> owners_;
  RankSet world_;
  Snapshot snapshot_;
};

SavedEvidence FromSnapshot(const SavedFile& file, std::vector<std::string> sources) {
  sources.push_back(file.path);
  return {ReadSnapshot(file), std::move(sources)};
}

std::vector<SavedFile> LogsAmong(const std::vector<DumpFile>& files) {
  std::vector<SavedFile> logs;
  for (const DumpFile& one : files) {
    if (one.looks == DumpFile::kLikeText || one.looks == DumpFile::kLikeLog) {
      if (MayBeLog(one.file)) logs.push_back(one.file);
    }
  }
  return logs;
}

bool AddLogsTo(SavedEvidence& evidence, const std::vector<SavedFile>& logs) {
  if (!AddLogs(logs, evidence.snapshot, evidence.notes)) return false;
  for (const SavedFile& log : logs) evidence.inputs.push_back(log.path);
  return true;
}

// Nothing if they show no failure, and so may be something else than logs.
std::optional<SavedEvidence> FromLogs(const std::vector<SavedFile>& logs,
                                      std::vector<std::string> sources, bool surely_logs) {
  SavedEvidence evidence{{.looks = {Look()}}, std::move(sources)};
  if (!AddLogsTo(evidence, logs) && (!surely_logs || logs.empty())) return std::nullopt;
  return evidence;
}

}  // namespace

SavedEvidence LoadEvidence(const std::vector<std::string>& paths) {
  if (paths == std::vector<std::string>{"-"}) return *FromLogs({{"/dev/stdin", true}}, {}, true);
  if (const auto file = FindSnapshot(paths)) {
    SavedEvidence evidence = FromSnapshot({*file}, paths);
    // Newer dumps may lie beside the folder that it was found in.
    std::error_code absent;
    const std::filesystem::path above = file->parent_path().parent_path();
    if (paths.size() > 1 || std::filesystem::equivalent(paths[0], above, absent))
      evidence.notes.push_back(fmt::format("this verdict is from {} alone", file->string()));
    return evidence;
  }
  SavedFiles files(paths);
  std::vector<DumpFile> dumps;
  ReadAll(files.Take(), dumps);
  if (SomeAreMissing(dumps)) ReadAll(files.TakeFromArchives(), dumps);
  std::vector<SkippedFile> unsearched = files.Unsearched();
  if (std::ranges::none_of(dumps, [](const DumpFile& dump) { return !!dump.records; })) {
    const auto count = std::ranges::count(dumps, DumpFile::kLikeSnapshot, &DumpFile::looks);
    if (count == 0) {
      const bool surely_logs =
          std::ranges::any_of(
              dumps, [](const DumpFile& one) { return one.looks == DumpFile::kLikeLog; }) &&
          std::ranges::count(dumps, DumpFile::kLikeDump, &DumpFile::looks) == 0;
      if (auto evidence = FromLogs(LogsAmong(dumps), files.Sources(), surely_logs))
        return *std::move(evidence);
      RefuseWithoutDumps(paths, dumps, unsearched);
    }
    const SavedFile& file =
        std::ranges::find(dumps, DumpFile::kLikeSnapshot, &DumpFile::looks)->file;
    if (count > 1)
      throw Error("these paths hold {} snapshots: name one, such as {}", count, file.path);
    return FromSnapshot(file, files.Sources());
  }
  const std::vector<SavedFile> logs = LogsAmong(dumps);
  DropOtherFiles(dumps, unsearched);

  SavedEvidence evidence{.inputs = files.Sources()};
  for (const DumpFile& dump : dumps) evidence.inputs.push_back(dump.file.path);
  for (const SkippedFile& file : unsearched) evidence.inputs.push_back(file.path);
  NumberDumps(dumps, evidence.notes);
  evidence.snapshot = SnapshotMaker(dumps, unsearched, evidence.notes).Run();
  if (!AddLogsTo(evidence, logs)) evidence.snapshot.log.reset();
  return evidence;
}

}  // namespace hangscope
