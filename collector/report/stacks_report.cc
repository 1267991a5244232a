#include "collector/report/stacks_report.h"

#include "collector/analysis/phrases.h"
#include "collector/report/json.h"
#include "collector/report/text_table.h"
#include "schemas/text.h"

namespace hangscope {

std::string StacksText(const std::vector<StackGroup>& groups, const RankDirectory& directory,
                       const std::vector<Unanswered>& unanswered) {
  size_t ranks = 0;
  std::string body;
  for (const StackGroup& group : groups) {
    ranks += group.ranks.size();
    body += "\n" + Describe(group.ranks, directory) + "\n";
    for (const Frame& frame : group.frames) body += "  " + Describe(frame) + "\n";
    if (group.frames.empty()) body += "  (no Python code is running)\n";
  }
  return Count(ranks, "rank") + " in " + Count(groups.size(), "distinct stack") +
         " (main threads, innermost frame first)\n" + body + UnansweredText(unanswered);
}

std::string StacksJson(const std::vector<StackGroup>& groups,
                       const std::vector<Unanswered>& unanswered) {
  const auto group_json = [](const StackGroup& group) {
    return Json{{"ranks", ToJson(group.ranks)}, {"frames", ToJson(group.frames)}};
  };
  return Serialise({{"groups", JsonArray(groups, group_json)}, {"unanswered", ToJson(unanswered)}});
}

}  // namespace hangscope
