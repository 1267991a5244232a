// What the modules in page/ draw. This JSON is theirs alone and changes with them: rank sets are
// ranges, names are printable, and its size is bounded. Heavy: include it from .cc files only.
#pragma once

#include <fmt/core.h>

#include "collector/report/json.h"
#include "collector/report/views/rank_states.h"

namespace hangscope {

// The verdict, with the wait graphs, the stacks and the collectives behind it.
Json PictureView(const Look& look, const Facts& facts, const Diagnosis& diagnosis);
Json WaitGraphView(const Facts& facts, const WordedFinding& finding);
Json CollectivesView(const Summary& summary, const Diagnosis& diagnosis);
Json StacksView(const StacksAnswer& stacks, const std::vector<Unanswered>& unanswered);

// `placed` and `records` may be null.
Json RankView(const PlacedRank* placed, const StacksAnswer& stacks, const RankCollectives* records,
              const std::vector<Unanswered>& unanswered);
Json RecordsView(const RankCollectives& records);
Json HostsView(const RankDirectory& directory);
Json WorldsView(const Worlds& worlds);
Json StatesView(const RankStates& states);
Json UnansweredView(const std::vector<Unanswered>& unanswered);

}  // namespace hangscope
