// One line of a console log, without what launchers and collectors have put in front of it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "schemas/snapshot/job_log.h"

namespace hangscope {

// It points into the text, and into the file's name.
struct LogLine {
  LogLine(std::string_view text, std::string_view its_file, int64_t its_number);

  Quote Quoted() const;

  std::string_view file;
  int64_t number;
  std::string_view node;    // a pod, or a task of Slurm's
  std::string_view worker;  // torchrun's label of one process, or Ray's
  int32_t task = -1;
  int32_t local_rank = -1;
  Rank rank = -1;  // only from "[rank6]:", the one number that is sure to be global
  std::string_view body;
};

// torchrun's --log-dir has attempt_0/LOCAL_RANK/stderr.log. -1 for any other path.
int32_t LocalRankInPath(const std::filesystem::path& path);

std::string WithoutColours(std::string_view text);
// With `***` for credentials, and cut to a length that can be shown.
std::string Masked(std::string_view text);

inline bool Has(std::string_view text, std::string_view mark) {
  return text.find(mark) != text.npos;
}
// Empty if there is no `mark`. It ends before the first of the letters in `ends`.
std::string_view After(std::string_view text, std::string_view mark, std::string_view ends = "");
std::optional<int64_t> NumberAfter(std::string_view text, std::string_view mark);
// A rank, a pid or a status; -1 if there is none.
int32_t SmallNumberAfter(std::string_view text, std::string_view mark);

}  // namespace hangscope
