// A finding's wait graph, small enough to draw. Column 0 holds the cause, and each further one the
// ranks that wait for the one before. In a column, ranks in the same kind of operation are one
// node.
#include <algorithm>
#include <set>

#include "collector/report/views/views.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostColumns = 5;
constexpr size_t kMostNodesInColumn = 5;

struct Node {
  size_t column = 0;
  RankSet ranks;
};

class GraphViewer {
 public:
  GraphViewer(const Facts& facts, const WordedFinding& finding) : facts_(facts), finding_(finding) {
    const RankSet cause = finding.Implicated();
    if (finding.kind == Kind::kCycle && cause.size() <= kMostNodesInColumn) {
      for (const Rank rank : cause.ToVector()) nodes_.push_back({0, {rank}});
    } else {
      AddColumn(0, cause);
    }
    RankSet further = finding.waiting - cause;
    size_t column = 1;
    for (const WaitLink& link : finding.chain) {
      if (column + 1 == kMostColumns) break;
      if (AddColumn(column, link.ranks & further)) ++column;
      further = further - link.ranks;
    }
    AddColumn(column, further);
  }

  Json View() const {
    return JsonArray(nodes_, [&](const Node& node) { return NodeView(node); });
  }

 private:
  // The oldest that it is in. A straggler's peers are in another one at each look.
  const Wait* WaitOf(Rank rank) const {
    if (finding_.kind == Kind::kStraggler || !facts_.everyone.Contains(rank) ||
        !waits_.of_rank.Any(rank))
      return nullptr;
    return &waits_.all[waits_.of_rank[rank].front()];
  }

  // In a mismatch, that is not the wait's own.
  const Call* CallOf(Rank rank, const Wait& wait) const {
    const auto first = wait.type == Wait::kCollective ? facts_.FirstEntryOf(rank) : std::nullopt;
    return first && first->group == wait.group ? first->call : wait.call;
  }

  // "all_reduce in dp", whichever of the dp groups and whatever the number.
  std::string KindOf(Rank rank) const {
    const Wait* wait = WaitOf(rank);
    if (wait == nullptr) return "";
    if (wait->type == Wait::kRequest) return "a wait for another process";
    if (wait->awaited != nullptr)
      return wait->awaited->resource.IsLock() ? "a lock" : "a key or socket";
    if (wait->group == nullptr) return wait->Presumed() ? "communication" : "joining a group";
    const std::string& description = wait->group->group.description;
    return (wait->type == Wait::kTransfer ? "send or recv"
                                          : Printable(CallOf(rank, *wait)->operation)) +
           (description.empty() ? "" : " in " + Printable(description));
  }

  bool AddColumn(size_t column, const RankSet& ranks) {
    std::map<std::string, size_t> by_kind;
    for (const Rank rank : ranks.ToVector()) {
      const std::string kind = KindOf(rank);
      if (!by_kind.contains(kind) && by_kind.size() < kMostNodesInColumn) {
        by_kind[kind] = nodes_.size();
        nodes_.push_back({column});
      }
      (by_kind.contains(kind) ? nodes_[by_kind[kind]] : nodes_.back()).ranks.Add(rank);
    }
    return !ranks.empty();
  }

  std::vector<size_t> Targets(const Node& node, const std::set<const Wait*>& waits) const {
    std::vector<size_t> targets;
    std::vector<size_t> column_before;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      const Node& other = nodes_[index];
      if (other.column + 1 == node.column) column_before.push_back(index);
      const bool in_cycle = finding_.kind == Kind::kCycle && node.column == 0;
      if (other.column + 1 != node.column && (!in_cycle || &other == &node)) continue;
      if (std::ranges::any_of(waits, [&](const Wait* wait) {
            return Overlap(wait->missing.empty() ? wait->queued : wait->missing, other.ranks);
          }))
        targets.push_back(index);
    }
    // In a mismatch nobody is missing, and the finding's word has to do.
    return targets.empty() ? column_before : targets;
  }

  // The line of the user's code that they are all on, or else how many lines there are.
  std::string Where(const RankSet& ranks) const {
    std::set<Frame> lines;
    for (const Rank rank : (ranks & facts_.everyone).ToVector()) {
      if (const auto& line = facts_[rank].place->line) lines.insert(*line);
    }
    if (lines.empty() || finding_.kind == Kind::kStraggler) return "";
    return lines.size() == 1 ? Describe(*lines.begin()) : Count(lines.size(), "different line");
  }

  Json NodeView(const Node& node) const {
    std::set<const Wait*> waits;
    std::set<std::string> kinds;
    for (const Rank rank : node.ranks.ToVector()) {
      const Wait* wait = WaitOf(rank);
      if (wait != nullptr && waits.insert(wait).second) kinds.insert(KindOf(rank));
    }
    const bool cause = node.column == 0;
    const bool at_its_line = cause && finding_.where && node.ranks == finding_.Implicated();
    std::string doing = cause ? Printable(finding_.doing) : "";
    if (waits.size() == 1) {
      Wait own = **waits.begin();
      if (WaitOf(node.ranks.First()) != nullptr) own.call = CallOf(node.ranks.First(), own);
      doing = "in " + Describe(own);
    } else if (!waits.empty()) {
      doing = kinds.size() == 1 ? fmt::format("{}, {} separate ones", *kinds.begin(), waits.size())
                                : "in " + Count(waits.size(), "operation");
    }
    const bool blamed = Overlap(node.ranks, finding_.culprits);
    return {{"column", node.column},
            {"ranks", node.ranks.ToString()},
            {"role", !cause   ? "waiting"
                     : blamed ? "culprit"
                              : "suspect"},
            {"doing", doing},
            {"where", at_its_line ? Describe(*finding_.where) : Where(node.ranks)},
            {"waits_for", Targets(node, waits)}};
  }

  const Facts& facts_;
  const Waits& waits_ = facts_.waits;
  const WordedFinding& finding_;
  std::vector<Node> nodes_;
};

}  // namespace

Json WaitGraphView(const Facts& facts, const WordedFinding& finding) {
  return GraphViewer(facts, finding).View();
}

}  // namespace hangscope
