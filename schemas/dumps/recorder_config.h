// What a dump of PyTorch's flight recorder says about its groups, apart from its entries.
#pragma once

#include <string>
#include <vector>

#include "schemas/dumps/plain_data.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

// The `ranks` of pg_config: text such as "[0, 8]", or in torch 2.3 a list. Empty if unreadable.
std::vector<Rank> ReadRankList(const PlainData& data, Value ranks);

// The least world size that the groups in the dump allow.
Rank LeastWorldSize(const PlainData& data, Value dump);

std::vector<GroupCounter> ReadCounters(const PlainData& data, Value dump);

// Before torch 2.4 an entry has only its process's own number for its group.
struct NumberedGroup {
  // The same on all members where the dump gives the members, else empty.
  std::string name;
  std::vector<Rank> members;
};
NumberedGroup FindNumberedGroup(const PlainData& data, Value dump, int64_t local_id);

}  // namespace hangscope
