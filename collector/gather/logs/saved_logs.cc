#include "collector/gather/logs/saved_logs.h"

#include <algorithm>
#include <array>

#include "collector/gather/logs/logged_endings.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// A folder fills with the logs of one job after another, and of each of torchrun's attempts.
void KeepLatestRun(std::vector<SavedFile>& files, std::vector<std::string>& notes) {
  for (const std::string_view mark : {"slurm-", "attempt_"}) {
    const auto number = [&](const SavedFile& file) {
      return NumberAfter(mark == "slurm-" ? BaseName(file.path) : file.path, mark).value_or(-1);
    };
    if (files.empty()) return;
    const int64_t latest = number(*std::ranges::max_element(files, {}, number));
    const size_t count = std::erase_if(
        files, [&](const SavedFile& file) { return number(file) >= 0 && number(file) < latest; });
    if (count > 0)
      notes.push_back(
          fmt::format("set aside {} from before {}{}", Count(count, "log"), mark, latest));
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
  KeepLatestRun(files, notes);
  const LogEvents events = ReadLogs(files);
  for (const auto& [file, course] : events.courses) {
    if (course.attempt_began == 0) continue;
    notes.push_back(fmt::format("the job was restarted, so {} is judged from line {} on", file,
                                course.attempt_began));
  }
  return AddEndings(events, snapshot);
}

}  // namespace hangscope
