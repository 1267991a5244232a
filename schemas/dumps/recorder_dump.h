// Turns a dump of PyTorch's flight recorder into our records.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schemas/dumps/group_members.h"
#include "schemas/dumps/plain_data.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

// What is known of a group from outside the dump, whose own list is wrong for gloo up to
// torch 2.14.
struct KnownGroup {
  GroupMembers members;
  std::string description;
  // Set when an earlier group had the same name: records from before this time are that one's.
  int64_t remade_ns = 0;
  bool destroyed = false;      // so what it left unfinished is over
  bool blocking_wait = false;  // ProcessGroupNCCL then has no watchdog, and notices no end
};

using KnownGroups = std::map<std::string, KnownGroup, std::less<>>;

bool IsRecorderDump(const PlainData& data, Value dump);

// Adds to `into`, which may hold another backend's records already. Throws Error.
void AddRecorderDump(const PlainData& data, Value dump, const KnownGroups& known,
                     RankCollectives& into);

}  // namespace hangscope
