// The payloads of `ras`, which asks NCCL's own status service how far each rank has come.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

struct RasQuery {
  std::vector<int32_t> pids;  // of the job's ranks on the agent's host
  HANGSCOPE_ROW(pids)
};

struct RasMember {
  std::string address;
  int32_t pid = 0;
  int64_t launched = -1;  // collectives that need every member; -1 if it did not answer
  bool in_error = false;
  HANGSCOPE_ROW(address, pid, launched, in_error)
};

struct RasAnswer {
  std::map<std::string, std::vector<RasMember>> communicators;  // by hash
  HANGSCOPE_ROW(communicators)
};

// The same, once its members are known by their ranks.
struct CountedGroup {
  std::string hash;
  std::map<int64_t, RankSet> by_launches;
  RankSet troubled;  // they did not answer, or have an error
  HANGSCOPE_MAP(hash, by_launches, troubled)
};

}  // namespace hangscope
