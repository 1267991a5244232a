#include "collector/analysis/waits/wait_graph.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

// In a ring, a rank that stalls starves the next, so of two neighbours one may be healthy.
bool HasNeighbours(const RankSet& ranks, const RankSet& members) {
  const std::vector<Rank> order = members.ToVector();
  for (size_t i = 0; i < order.size(); ++i) {
    if (ranks.Contains(order[i]) && ranks.Contains(order[(i + 1) % order.size()])) return true;
  }
  return false;
}

RankSet FindHolders(const Facts& facts) {
  RankSet holders;
  for (const Wait& wait : facts.waits.all) {
    // In a broadcast, a healthy rank can be left holding the part of one that takes another root.
    if (wait.finished.empty() || !NeedsEveryMember(*wait.call) || !wait.missing.empty() ||
        wait.opaque || Overlap(wait.waiters, facts.transferring))
      continue;
    const RankSet& members = wait.group->group.members;
    if (!HasNeighbours(members - wait.finished, members) || wait.peers_went_on)
      holders |= wait.waiters - wait.queued;
  }
  return holders;
}

}  // namespace

WaitGraph::WaitGraph(const Facts& facts)
    : waits_(facts.waits), rank_count_(facts.ranks.size()), holders_(FindHolders(facts)) {
  Connect(holders_);
  std::vector<Sink> sinks = Sinks();
  // An operation posted ahead of time, such as an irecv, can close a cycle that does not exist. A
  // rank in one that is plainly doing something else is not held by it.
  RankSet bystanders;
  for (const Sink& sink : sinks) {
    if (sink.waits.empty()) continue;
    bystanders |= sink.ranks & facts.elsewhere;
    // Where threads communicate, one that works may yet make the missing call.
    if (Overlap(sink.ranks, facts.joining_threads)) bystanders |= sink.ranks & facts.working.yes;
  }
  if (!bystanders.empty()) {
    Connect(holders_ | bystanders);
    sinks = Sinks();
  }
  std::vector<Rank> roots;
  const auto is_request = [&](size_t wait) { return waits_.all[wait].type == Wait::kRequest; };
  for (Sink& sink : sinks) {
    if (sink.waits.empty() && std::ranges::all_of(WaitsFor(sink.ranks.First()), is_request)) {
      asked_ |= sink.ranks - holders_;
    } else if (sink.waits.empty()) {
      roots.push_back(sink.ranks.First());
    } else if (std::ranges::any_of(sink.waits, is_request)) {
      request_sinks_.push_back(std::move(sink));
    } else {
      // Ranks queued behind their own operations form a sink, but wait for no other rank.
      (sink.ranks.size() > 1 && sink.waits.size() > 1 ? cycles_ : stalls_)
          .push_back(std::move(sink));
    }
  }
  roots_ = RankSet::Of(std::move(roots)) - holders_;
}

WaitGraph::Edges::Edges(size_t nodes, const std::vector<std::pair<Node, Node>>& edges,
                        bool reversed)
    : starts_(nodes + 2), ends_(edges.size()) {
  for (const auto& [from, to] : edges) ++starts_[(reversed ? to : from) + 2];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (const auto& [from, to] : edges)
    ends_[starts_[(reversed ? to : from) + 1]++] = reversed ? from : to;
  starts_.pop_back();
}

void WaitGraph::Connect(const RankSet& released) {
  std::vector<std::pair<Node, Node>> edges;
  const auto connect = [&](Node from, Node to) { edges.emplace_back(from, to); };
  for (size_t index = 0; index < waits_.all.size(); ++index) {
    const Wait& wait = waits_.all[index];
    const RankSet waiters = wait.waiters - released;
    if (waiters.empty() && !wait.Presumed()) continue;
    for (const Rank rank : waiters.ToVector()) connect(rank, rank_count_ + index);
    // A released rank that has entered is not carrying the operation out either.
    const RankSet needs =
        wait.missing.empty() ? wait.queued | (wait.waiters & released) : wait.missing;
    for (const Rank rank : needs.ToVector()) connect(rank_count_ + index, rank);
  }
  traced_by_.resize(rank_count_ + waits_.all.size());
  edges_ = {traced_by_.size(), edges, false};
  reverse_edges_ = {traced_by_.size(), edges, true};
}

// Kosaraju's algorithm, without recursion: a chain of waits can be as long as the job is large.
std::vector<uint32_t> WaitGraph::Components() const {
  std::vector<Node> by_finish;
  std::vector<uint32_t> next_edge(edges_.size());
  std::vector<bool> seen(edges_.size());
  std::vector<Node> stack;
  for (Node start = 0; start < edges_.size(); ++start) {
    if (!seen[start]) stack = {start};
    while (!stack.empty()) {
      const Node node = stack.back();
      seen[node] = true;
      if (next_edge[node] == edges_[node].size()) {
        by_finish.push_back(node);
        stack.pop_back();
      } else if (const Node next = edges_[node][next_edge[node]++]; !seen[next]) {
        stack.push_back(next);
      }
    }
  }
  constexpr uint32_t kNone = UINT32_MAX;
  std::vector<uint32_t> component(edges_.size(), kNone);
  for (auto leader = by_finish.rbegin(); leader != by_finish.rend(); ++leader) {
    for (stack = {*leader}; !stack.empty();) {
      const Node node = stack.back();
      stack.pop_back();
      if (component[node] != kNone) continue;
      component[node] = *leader;
      stack.insert(stack.end(), reverse_edges_[node].begin(), reverse_edges_[node].end());
    }
  }
  return component;
}

std::vector<Sink> WaitGraph::Sinks() const {
  const std::vector<uint32_t> component = Components();
  std::vector<bool> has_way_out(edges_.size());
  for (Node node = 0; node < edges_.size(); ++node) {
    for (const Node next : edges_[node]) {
      if (component[next] != component[node]) has_way_out[component[node]] = true;
    }
  }
  std::map<uint32_t, Sink> sinks;
  for (Node node = 0; node < edges_.size(); ++node) {
    // A job that has stopped reporting is itself what waits.
    const bool awaited = !reverse_edges_[node].empty() ||
                         (!IsRank(node) && waits_.all[node - rank_count_].Presumed());
    if (has_way_out[component[node]] || !awaited) continue;
    Sink& sink = sinks[component[node]];
    IsRank(node) ? sink.ranks.Add(static_cast<Rank>(node))
                 : sink.waits.push_back(node - rank_count_);
  }
  std::vector<Sink> found;
  found.reserve(sinks.size());
  for (auto& [leader, sink] : sinks) found.push_back(std::move(sink));
  return found;
}

std::vector<size_t> WaitGraph::WaitsFor(Rank rank) const {
  std::vector<size_t> waits;
  for (const Node node : reverse_edges_[rank]) waits.push_back(node - rank_count_);
  return waits;
}

Trail WaitGraph::Trace(const Sink& cause) const {
  Trail trail;
  std::vector<Rank> reached = cause.ranks.ToVector();
  const auto is_new = [&, trace = ++traces_](Node node) {
    return std::exchange(traced_by_[node], trace) != trace;
  };
  for (const Rank rank : reached) is_new(rank);
  std::vector<size_t> waits = cause.waits;
  for (const size_t wait : waits) is_new(rank_count_ + wait);
  std::vector<Rank> all;
  for (bool nearest = true; !reached.empty() || !waits.empty(); nearest = false) {
    std::vector<Rank> awaited;
    for (const Rank rank : reached) {
      for (const Node node : reverse_edges_[rank]) {
        if (!is_new(node)) continue;
        waits.push_back(node - rank_count_);
        awaited.push_back(rank);
      }
    }
    const RankSet wait_for = nearest ? cause.ranks : RankSet::Of(std::move(awaited));
    reached.clear();
    // A request says less of a cause than any other wait does.
    const auto is_request = [&](size_t wait) { return waits_.all[wait].type == Wait::kRequest; };
    const bool only_requests = std::ranges::all_of(waits, is_request);
    for (const size_t wait : std::exchange(waits, {})) {
      const bool direct = nearest && (only_requests || !is_request(wait));
      (direct ? trail.nearest : trail.further).push_back(wait);
      if (direct) trail.seconds = std::max(trail.seconds, waits_.all[wait].seconds);
      for (const Node rank : reverse_edges_[rank_count_ + wait]) {
        if (is_new(rank)) reached.push_back(static_cast<Rank>(rank));
      }
    }
    if (!reached.empty()) trail.chain.push_back({RankSet::Of(reached), wait_for});
    all.insert(all.end(), reached.begin(), reached.end());
  }
  trail.waiting = RankSet::Of(std::move(all));
  // Ranks answer moments apart, so a fraction of a second does not make one wait the older.
  const auto oldest = std::ranges::find_if(
      trail.nearest, [&](size_t wait) { return waits_.all[wait].seconds + 0.5 >= trail.seconds; });
  if (oldest != trail.nearest.end()) std::rotate(trail.nearest.begin(), oldest, oldest + 1);
  return trail;
}

std::vector<std::pair<Rank, size_t>> WaitGraph::CycleThrough(Rank start) const {
  // A queued rank is needed by its own wait, which is no way round.
  for (const Node first : edges_[start]) {
    std::unordered_map<Node, Node> came_from = {{first, start}};
    std::vector<Node> queue = {first};
    for (size_t i = 0; i < queue.size() && !came_from.contains(start); ++i) {
      for (const Node next : edges_[queue[i]]) {
        if (i == 0 && next == static_cast<Node>(start)) continue;
        if (came_from.emplace(next, queue[i]).second) queue.push_back(next);
      }
    }
    if (!came_from.contains(start)) continue;
    std::vector<std::pair<Rank, size_t>> cycle;
    Node rank = start;
    do {
      const Node wait = came_from[rank];
      rank = came_from[wait];
      cycle.emplace_back(rank, wait - rank_count_);
    } while (rank != static_cast<Node>(start));
    std::ranges::reverse(cycle);
    return cycle;
  }
  return {};
}

}  // namespace hangscope
