// Where each rank runs, for looking up by rank.
#pragma once

#include <map>
#include <string>

#include "schemas/bus/messages.h"

namespace hangscope {

struct PlacedRank {
  RankInfo info;
  std::string host;
  int64_t heard_ms_ago = 0;
  ClockOffset clock;
  HANGSCOPE_MAP(info, host, heard_ms_ago, clock)
};

using RankDirectory = std::map<Rank, PlacedRank>;

inline RankDirectory DirectoryOf(const RosterPage& roster) {
  RankDirectory directory;
  for (const AgentStatus& agent : roster.agents) {
    for (const RankInfo& info : agent.ranks) {
      directory[info.rank] = {info, agent.host, agent.heard_ms_ago, agent.clock};
    }
  }
  return directory;
}

}  // namespace hangscope
