#include "rank_agent/inspect/proc/titles.h"

#include <algorithm>

#include "rank_agent/inspect/proc/rank_claim.h"
#include "schemas/base/text.h"

namespace hangscope {

Title TitleOf(const std::vector<std::string>& command, bool python) {
  constexpr size_t kLongest = 64;
  if (command.empty()) return {};
  const std::string& first = command.front();
  // Ray adds the method that runs, as in "ray::Trainer.step".
  if (first.starts_with("ray::"))
    return {first.substr(5, std::min(first.find_first_of(". ") - 5, kLongest)), true, true};
  if (first.find("::") != first.npos) return {first.substr(0, kLongest), true};
  const std::string_view target = python ? PythonTarget(command) : first;
  const bool serves_multiprocessing = std::ranges::any_of(command, [](const std::string& word) {
    return word.starts_with("from multiprocessing.resource_tracker") ||
           word.starts_with("from multiprocessing.forkserver");
  });
  return {std::string(BaseName(target).substr(0, kLongest)), false,
          serves_multiprocessing || BaseName(target) == "ray" || target.starts_with("ray.") ||
              target.find("-packages/ray/") != target.npos};
}

}  // namespace hangscope
