// The output of `request nccl-trace`.
#pragma once

#include <string>
#include <vector>

#include "schemas/payloads/unanswered.h"
#include "schemas/summary/group_table.h"

namespace hangscope {

// Unless `everything` is set, long lists are cut short with a count of the rest. `ranks` give the
// waits that leave no record.
std::string CollectivesText(const std::vector<GroupTable>& tables,
                            const std::vector<Unanswered>& unanswered, bool everything,
                            std::span<const RankCollectives> ranks = {});
std::string CollectivesJson(const std::vector<GroupTable>& tables,
                            const std::vector<Unanswered>& unanswered,
                            std::span<const RankCollectives> ranks = {});

}  // namespace hangscope
