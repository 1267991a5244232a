// Who waits for whom. Ranks point to the waits that they are in, and waits to the ranks that they
// need, so that a group of N ranks costs N edges and not N squared.
#pragma once

#include <vector>

#include "collector/analysis/diagnosis.h"
#include "collector/analysis/waits.h"

namespace hangscope {

// Ranks and waits that all reach each other and nothing else: no one outside can release them.
struct Sink {
  RankSet ranks;
  std::vector<size_t> waits;
};

class WaitGraph {
 public:
  // The waits of `released` ranks are taken not to be what holds them.
  WaitGraph(const Waits& waits, const RankSet& released);

  // Leaves out ranks that neither wait nor are waited for.
  std::vector<Sink> Sinks() const;
  bool Waiting(Rank rank) const { return !edges_[rank].empty(); }
  // The waits that need this rank.
  std::vector<size_t> WaitsFor(Rank rank) const;

  // Fills in who waits for `cause`, directly and at each further remove, and for how long.
  void Trace(const Sink& cause, Finding& finding) const;
  // A shortest way from `start` round to itself, as (rank, the wait that it is in).
  std::vector<std::pair<Rank, size_t>> CycleThrough(Rank start) const;

 private:
  // Ranks come first, then waits.
  using Node = uint32_t;

  std::vector<uint32_t> Components() const;
  bool IsRank(Node node) const { return node < rank_count_; }

  const Waits& waits_;
  const uint32_t rank_count_;
  std::vector<std::vector<Node>> edges_;
  std::vector<std::vector<Node>> reverse_edges_;
};

struct Scene {
  const Evidence& evidence;
  const Waits& waits;
  const WaitGraph& graph;
};

}  // namespace hangscope
