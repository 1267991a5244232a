// Who waits for whom. Ranks point to the waits that they are in, and waits to the ranks that they
// need, so that a group of N ranks costs N edges and not N squared.
#pragma once

#include <vector>

#include "collector/analysis/facts/facts.h"

namespace hangscope {

// Ranks and waits that all reach each other and nothing else: no one outside can release them.
struct Sink {
  RankSet ranks;
  std::vector<size_t> waits;
};

struct WaitLink {
  RankSet ranks;
  RankSet wait_for;
};

// All that a cause holds up.
struct Trail {
  RankSet waiting;
  std::vector<WaitLink> chain;  // nearest to the cause first
  std::vector<size_t> nearest;  // the waits that it holds up directly, the oldest first
  std::vector<size_t> further;
  double seconds = 0;
};

class WaitGraph {
 public:
  explicit WaitGraph(const Facts& facts);

  // Ranks that others wait for, and that are in no wait that we can see.
  const RankSet& Roots() const { return roots_; }
  // Ranks that still hold, as their oldest operation, a collective that their peers have finished.
  const RankSet& Holders() const { return holders_; }
  // The other sinks: ranks that wait for each other, and operations that every member has entered.
  const std::vector<Sink>& Cycles() const { return cycles_; }
  const std::vector<Sink>& Stalls() const { return stalls_; }
  // None of the above has these: processes that only requests wait for, and sinks with a request.
  const RankSet& Asked() const { return asked_; }
  const std::vector<Sink>& RequestSinks() const { return request_sinks_; }

  // The waits that need this rank.
  std::vector<size_t> WaitsFor(Rank rank) const;
  Trail Trace(const Sink& cause) const;
  // A shortest way from `start` round to itself, as (rank, the wait that it is in).
  std::vector<std::pair<Rank, size_t>> CycleThrough(Rank start) const;

 private:
  // Ranks come first, then waits.
  using Node = uint32_t;

  // Each node's neighbours, in one block.
  class Edges {
   public:
    Edges() = default;
    Edges(size_t nodes, const std::vector<std::pair<Node, Node>>& edges, bool reversed);

    size_t size() const { return starts_.size() - 1; }
    std::span<const Node> operator[](Node node) const {
      return {ends_.data() + starts_[node], ends_.data() + starts_[node + 1]};
    }

   private:
    std::vector<uint32_t> starts_;
    std::vector<Node> ends_;
  };

  // The waits of `released` ranks are taken not to be what holds them.
  void Connect(const RankSet& released);
  std::vector<uint32_t> Components() const;
  // Leaves out ranks that neither wait nor are waited for.
  std::vector<Sink> Sinks() const;
  bool IsRank(Node node) const { return node < rank_count_; }

  const Waits& waits_;
  const uint32_t rank_count_;
  Edges edges_;
  Edges reverse_edges_;
  // The last trace that has reached each node, so that a small one does not pay for the whole job.
  mutable std::vector<uint32_t> traced_by_;
  mutable uint32_t traces_ = 0;
  RankSet roots_;
  RankSet holders_;
  std::vector<Sink> cycles_;
  std::vector<Sink> stalls_;
  RankSet asked_;
  std::vector<Sink> request_sinks_;
};

}  // namespace hangscope
