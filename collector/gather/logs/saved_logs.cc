#include "collector/gather/logs/saved_logs.h"

#include <algorithm>
#include <array>

#include "collector/gather/logs/log_ranks.h"
#include "collector/gather/logs/logged_endings.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// torchrun's --log-dir has RUNID_RANDOM/attempt_N for each launcher. Empty for any other file.
std::string_view LaunchersFolder(const SavedFile& file) {
  const size_t end = file.path.rfind("/attempt_");
  return std::string_view(file.path).substr(0, end == file.path.npos ? 0 : end);
}

// A folder fills with the logs of one job after another, and of each of torchrun's attempts.
// `numbered` gives the series that a file belongs to, and the text in which `mark` has its number.
void KeepLatest(std::string_view mark, const auto& numbered, std::vector<SavedFile>& files,
                std::vector<std::string>& notes) {
  const auto place = [&](const SavedFile& file) {
    const auto [series, text] = numbered(file);
    return std::pair(std::string(series), NumberAfter(text, mark).value_or(-1));
  };
  std::map<std::string, int64_t> latest;
  for (const SavedFile& file : files) {
    const auto [series, number] = place(file);
    latest[series] = std::max(latest[series], number);
  }
  int64_t kept = 0;
  const size_t count = std::erase_if(files, [&](const SavedFile& file) {
    const auto [series, number] = place(file);
    if (number < 0 || number == latest[series]) return false;
    kept = latest[series];
    return true;
  });
  if (count > 0)
    notes.push_back(fmt::format("set aside {} from before {}{}", Count(count, "log"), mark, kept));
}

void KeepLatestRun(std::vector<SavedFile>& files, std::vector<std::string>& notes) {
  using Texts = std::pair<std::string_view, std::string_view>;
  KeepLatest(
      "slurm-", [](const SavedFile& file) { return Texts("", BaseName(file.path)); }, files, notes);
  KeepLatest(
      "attempt_", [](const SavedFile& file) { return Texts(LaunchersFolder(file), file.path); },
      files, notes);
}

// Nothing in them says which is the newest, and only an id that they share that they are one run's.
void RefuseMixedRuns(const std::vector<SavedFile>& files, std::vector<std::string>& notes) {
  constexpr size_t kRandomLetters = 8;
  std::map<std::string_view, std::set<std::string_view>> by_id;
  for (const SavedFile& file : files) {
    const std::string_view name = BaseName(LaunchersFolder(file));
    const size_t cut = name.size() - std::min(name.size(), kRandomLetters + 1);
    if (cut > 0 && name[cut] == '_') by_id[name.substr(0, cut)].insert(name);
  }
  if (by_id.size() > 1) {
    throw Error("{} and {} are of different runs: name one run's logs",
                *by_id.begin()->second.begin(), *by_id.rbegin()->second.begin());
  }
  if (const auto& unnamed = by_id["none"]; unnamed.size() > 1) {
    notes.push_back(fmt::format(
        "{} and {} are taken for nodes of one run: if they are different runs, name only one",
        *unnamed.begin(),
        unnamed.size() == 2 ? std::string(*unnamed.rbegin())
                            : Count(unnamed.size() - 1, "more folder")));
  }
}

// In one run, no two launchers begin with the same rank.
void RefuseRepeatedLaunchers(const std::vector<SavedFile>& files, const LogEvents& events) {
  std::map<Rank, std::string_view> by_first_rank;
  const LogRanks ranks(events);
  for (const auto& [node, bases] : ranks.Bases()) {
    const std::string_view folder = LaunchersFolder(files[node.first]);
    if (folder.empty()) continue;
    const auto known = by_first_rank.try_emplace(bases.First(), folder).first;
    if (known->second != folder)
      throw Error("{} and {} are of different runs: name one run's logs", known->second, folder);
  }
}

}  // namespace

bool MayBeLog(const SavedFile& file) {
  std::string name(BaseName(file.path));
  if (name == "report.txt") return file.named;  // One of ours.
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return file.named ||
         std::ranges::any_of(
             std::array{"log", ".out", ".err", ".txt", "stdout", "stderr", ".o", ".e"},
             [&](std::string_view mark) {
               return mark.size() > 2 ? Has(name, mark) : NumberAfter(name, mark).has_value();
             });
}

bool AddLogs(std::vector<SavedFile> files, Snapshot& snapshot, std::vector<std::string>& notes) {
  RefuseMixedRuns(files, notes);
  KeepLatestRun(files, notes);
  const LogEvents events = ReadLogs(files);
  RefuseRepeatedLaunchers(files, events);
  for (const auto& [file, course] : events.courses) {
    if (course.attempt_began == 0) continue;
    notes.push_back(fmt::format("the job was restarted, so {} is judged from line {} on", file,
                                course.attempt_began));
  }
  return AddEndings(events, snapshot);
}

}  // namespace hangscope
