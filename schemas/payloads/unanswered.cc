#include "schemas/payloads/unanswered.h"

#include <algorithm>

namespace hangscope {

Reason Reason::Of(const std::exception& error) {
  const auto* declined = dynamic_cast<const Declined*>(&error);
  return {declined == nullptr ? kOther : declined->code, error.what()};
}

void AddUnanswered(std::vector<Unanswered>& list, const RankSet& ranks, const Reason& reason) {
  if (ranks.empty()) return;
  const auto same = std::ranges::find(list, reason, &Unanswered::reason);
  if (same == list.end()) {
    list.push_back({ranks, reason});
  } else {
    same->ranks |= ranks;
  }
}

void AddUnanswered(std::vector<Unanswered>& list, const std::vector<Unanswered>& more) {
  for (const auto& [ranks, reason] : more) AddUnanswered(list, ranks, reason);
}

RankSet RanksOf(const std::vector<Unanswered>& list) {
  RankSet ranks;
  for (const Unanswered& item : list) ranks |= item.ranks;
  return ranks;
}

}  // namespace hangscope
