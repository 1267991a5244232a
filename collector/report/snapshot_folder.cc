#include "collector/report/snapshot_folder.h"

#include <fcntl.h>

#include <random>

#include "collector/analysis/sources/onlookers.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/page/html_report.h"
#include "collector/report/text/stack_tree.h"
#include "collector/report/words/naming.h"
#include "collector/trace/write/rank_tracks.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/unique_fd.h"
#include "schemas/snapshot/snapshot_file.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

std::string TraceOf(const std::vector<RankProfile>& profiles) {
  std::string text;
  TraceWriter writer([&](std::string_view piece) { text += piece; }, 0);
  for (const RankProfile& profile : profiles) {
    BeginRank(profile, writer);
    DrawThreads(profile, writer);
  }
  writer.Finish("");
  return text;
}

[[noreturn]] void Fail(const fs::path& folder, const std::error_code& problem) {
  throw Error("cannot save {} ({})", folder.string(), problem.message());
}

Files FilesOf(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  const Look& look = snapshot.looks.back();
  const Naming naming(snapshot.worlds);
  Files files = {{kSnapshotFileName, WriteSnapshotFile(snapshot)},
                 {"report.txt", DiagnosisText(diagnosis) + TracebackText(diagnosis) + "\n" +
                                    StackTree(WithoutOnlookers({look.stacks}, snapshot.worlds),
                                              look.directory, false)},
                 {"report.html", HtmlReport(snapshot, diagnosis)},
                 {"verdict.json", DiagnosisJson(diagnosis)}};
  if (!snapshot.profiles.empty()) files.emplace_back("profile.json", TraceOf(snapshot.profiles));
  return files;
}

std::error_code WriteFiles(const fs::path& folder, const Files& files) {
  for (const auto& [name, content] : files) {
    const UniqueFd file(
        open((folder / name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file || !WriteAll(file.Get(), content) || fsync(file.Get()) != 0)
      return {errno, std::generic_category()};
  }
  return {};
}

}  // namespace

fs::path DraftBeside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".hangscope-{:08x}{:08x}.part", random(), random());
}

void SaveSnapshotFolder(const fs::path& folder, const Snapshot& snapshot,
                        const Diagnosis& diagnosis) {
  SaveFolder(folder, FilesOf(snapshot, diagnosis));
}

void SaveFolder(const fs::path& folder, const Files& files) {
  const fs::path draft = DraftBeside(folder);
  std::error_code problem;
  fs::create_directories(draft, problem);
  if (!problem) problem = WriteFiles(draft, files);
  if (!problem) fs::rename(draft, folder, problem);
  std::error_code ignored;
  fs::remove_all(draft, ignored);
  if (problem) Fail(folder, problem);
}

void FillSnapshotFolder(const fs::path& folder, const Snapshot& snapshot,
                        const Diagnosis& diagnosis) {
  if (const std::error_code problem = WriteFiles(folder, FilesOf(snapshot, diagnosis)))
    Fail(folder, problem);
}

}  // namespace hangscope
