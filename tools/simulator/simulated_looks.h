// Answers `look` and `stacks` for simulated ranks, through the agent's own code. A real job's
// agents each have a host for that work, so here it is done once for all ranks that stand alike.
#pragma once

#include <map>

#include "schemas/bus/look_packer.h"
#include "tools/simulator/simulation.h"

namespace hangscope::simulator {

// For one thread.
class SimulatedLooks {
 public:
  explicit SimulatedLooks(const Simulation& simulation);

  void AddStacks(const RankSet& ranks, const StacksQuery& query, int64_t now_ns,
                 LookPacker& packer);
  void AddSummaries(const RankSet& ranks, const LookQuery& query, int64_t now_ns,
                    LookPacker& packer);

 private:
  // One rank's summary, and which operations of its step give the groups and the peers.
  struct Pattern {
    Piece behaviour;
    RankSummary summary;
    std::vector<size_t> groups;
    std::vector<size_t> peers;
  };

  const Pattern& PatternOf(Rank rank, const Depth& depth, int64_t now_ns);
  std::vector<Piece> PiecesOf(const RankSet& ranks, const Depth& depth, int64_t now_ns);

  const Simulation& simulation_;
  std::vector<Rank> programs_;  // by rank: the first whose step differs only in groups and peers
  std::map<std::tuple<Rank, Simulation::Reach, Depth>, Pattern> patterns_;
  std::map<std::pair<RankSet, Depth>, std::vector<Piece>> stuck_;
  std::map<const Stack*, Piece> frames_;
};

Gathered<std::vector<RankCollectives>> RecordsOf(const Simulation& simulation, const RankSet& ranks,
                                                 const CollectivesQuery& query, int64_t now_ns);

}  // namespace hangscope::simulator
