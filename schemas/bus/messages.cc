#include "schemas/bus/messages.h"

#include <algorithm>

namespace hangscope {

void AddUnanswered(std::vector<Unanswered>& list, const RankSet& ranks, const std::string& reason) {
  if (ranks.empty()) return;
  const auto same = std::ranges::find(list, reason, &Unanswered::reason);
  if (same == list.end()) {
    list.push_back({ranks, reason});
  } else {
    same->ranks |= ranks;
  }
}

}  // namespace hangscope
