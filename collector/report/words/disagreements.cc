// The words for ranks whose calls cannot pair up: mismatches, groups made out of order, and cycles.
#include <algorithm>

#include "collector/report/words/wording.h"

namespace hangscope {
namespace {

std::string Did(const Disagreement& found, size_t side) {
  const Call& call = *found.sides[side].call;
  if (found.on != Disagreement::kRoot) return "called " + Describe(call);
  return side == 0 ? fmt::format("took rank {} for the root of {}", OwnRank(found.usual_root),
                                 Printable(call.operation))
                   : "took the root's part";
}

void WordSizes(const Wording& wording, const Disagreement& found) {
  const std::string totals =
      fmt::format("in all_to_all #{} of {}, the members together send {} elements and expect {}",
                  found.row.sequence, Describe(found.group->group), found.sent, found.expected);
  if (found.sides.size() < 2) {
    wording.Summarise("{}", totals);
  } else {
    wording.Summarise("{} {} sizes that no peer's list agrees with: {}",
                      wording.Name(wording.accused), Verb(wording.accused, "gives", "give"),
                      totals);
  }
  wording.words.next_step = "Make each member expect from a peer just what that peer sends it.";
}

std::string DescribeRecord(const Facts& facts, const RankFacts& its,
                           const CollectiveRecord& record) {
  const Call& call = its.records->calls[record.call];
  if (call.peer != kNoPeer) {
    return fmt::format("{} rank {}", call.operation == "send" ? "a send to" : "a recv from",
                       OwnRank(call.peer));
  }
  const ProcessGroup& own = its.records->groups[record.group];
  const GroupSummary* group = facts.summary->GroupOf(*its.row, own);
  return fmt::format("{} of {}", Printable(call.operation),
                     Describe(group != nullptr ? group->group : own));
}

}  // namespace

std::string Describe(const Divergence& divergence) {
  return fmt::format("a call from {} paired with one from {}", Describe(divergence.culprit),
                     Describe(divergence.peers));
}

void Word(const Wording& wording, const MismatchDetail& detail) {
  const Disagreement& found = detail.disagreement;
  const auto& sides = found.sides;
  WordedFinding& words = wording.words;
  if (found.on >= Disagreement::kTotals) {
    WordSizes(wording, found);
  } else {
    wording.Summarise("{} {} at #{} of {}, where {} {}", wording.Name(sides[1].ranks),
                      Did(found, 1), found.row.sequence, Describe(found.group->group),
                      Label(sides[0].ranks), Did(found, 0));
    if (detail.habit.Broken()) {
      words.summary +=
          fmt::format(" Neither side is a majority, but {} left the order of earlier steps.",
                      Label(sides[1].ranks));
    } else if (Overlap(wording.accused, sides[0].ranks)) {
      words.summary += " Neither side is a majority.";
    }
    words.next_step = "Make every member reach the same call with the same size and dtype.";
  }
  if (sides.size() > 2)
    wording.AddEvidence("{} {}, one of {} different calls", Label(sides[2].ranks), Did(found, 2),
                        sides.size());
  if (!found.row.Active())
    wording.AddEvidence("it is over on every rank, so it has failed or its result is wrong");
  const auto& branching = words.branching;
  if (detail.usual_site &&
      !(branching && (branching->in_library || branching->usual.line == detail.usual_site)))
    wording.AddEvidence("{} called from {}", Label(sides[0].ranks.First()),
                        Describe(*detail.usual_site));
  if (detail.odd_site && !words.where)
    wording.AddEvidence("{} called from {}", Label(sides[1].ranks.First()),
                        Describe(*detail.odd_site));
  words.first_divergence = detail.divergence;
  if (const auto& began = detail.divergence)
    words.partings.push_back({began->group, began->sequence, Describe(*began)});
  words.partings.push_back(
      {found.group->group, found.row.sequence, "the members made different calls"});
}

void Word(const Wording& wording, const GroupOrderDetail& detail) {
  const auto describe = [](const GroupBegun& group) {
    return fmt::format("{}[{}]",
                       group.description.empty() ? "ranks " : Printable(group.description) + " ",
                       OwnRanks(group.members).Brief());
  };
  wording.Summarise("{} made {} in call #{} of new_group, where {} made {}",
                    wording.Name(detail.odd_ranks), describe(*detail.odd), detail.turn,
                    Label(detail.usual_ranks), describe(*detail.usual));
  wording.AddEvidence("PyTorch pairs these calls up by their order, not by their members");
  wording.words.next_step =
      "Make every rank create every group, member or not, and in the same order.";
}

void Word(const Wording& wording, const CycleDetail& detail) {
  constexpr size_t kMostLines = 4;
  const auto& path = detail.path;
  if (detail.habit.made != nullptr) {
    const RankFacts& its = wording.facts[wording.accused.First()];
    wording.AddEvidence("{} entered {} where earlier steps entered {}",
                        Label(wording.accused.First()),
                        DescribeRecord(wording.facts, its, *detail.habit.made),
                        DescribeRecord(wording.facts, its, *detail.habit.usual));
  }
  std::vector<std::string> stops;
  for (size_t i = 0; i < path.size() && i < kMostLines; ++i) {
    stops.push_back(Brief({path[i].first}));
    wording.AddEvidence("{} waits for {} in {}", Label(path[i].first),
                        Label(path[(i + 1) % path.size()].first),
                        Describe(wording.WaitAt(path[i].second)));
  }
  if (path.size() > kMostLines) stops.push_back(fmt::format("({} more)", path.size() - kMostLines));
  if (!path.empty()) stops.push_back(stops.front());
  wording.words.summary = fmt::format(
      "{} wait for each other: {}. {}",
      Within(wording.accused, wording.facts.all_ranks) ? "Ranks" : "Processes", Join(stops, " -> "),
      detail.habit.Broken()
          ? Sentence(wording.Name(wording.accused) + " changed the order of earlier steps")
          : "Nothing shows which of them is wrong.");
  if (wording.finding.progressing)
    wording.AddEvidence("calls that were made with async_op may yet finish in that order");
  const auto is_request = [&](const auto& stop) {
    return wording.WaitAt(stop.second).type == Wait::kRequest;
  };
  wording.words.next_step =
      std::ranges::any_of(path, is_request)
          ? "Find the message that one of them should have sent."
          : "Make these ranks issue their operations in an order that agrees.";
}

}  // namespace hangscope
