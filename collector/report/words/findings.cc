// The words for findings that are not about one rank's own state, and what all findings share.
#include <algorithm>

#include "collector/analysis/sources/sources.h"
#include "collector/report/words/device_trouble.h"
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

void AddPartings(const Wording& wording) {
  for (const size_t index : wording.finding.waits) {
    const Wait& wait = wording.WaitAt(index);
    const RankSet absent = wait.missing & wording.accused;
    if (wait.type != Wait::kCollective || absent.empty()) continue;
    const CollectiveRow row = wording.facts.summary->RowOf(*wait.group, wait.sequence);
    wording.words.partings.push_back(
        {wait.group->group, wait.sequence,
         Overlap(absent, row.missing)
             ? fmt::format("{} {} not entered", Label(absent), Verb(absent, "has", "have"))
             : fmt::format("it waits, and {} gave no records", Label(absent))});
  }
}

void AddProcesses(const Wording& wording) {
  constexpr size_t kMostListed = 1024;
  for (const Rank number : wording.accused.FirstFew(kMostListed).ToVector()) {
    const PlacedRank placed = Find(wording.directory, number).value_or(PlacedRank());
    const World* world = WorldOf(wording.facts.worlds, number);
    const ProcessInfo& info = placed.info;
    wording.words.processes.push_back(
        {.role = world == nullptr ? Role::kRank : world->role,
         .world = world == nullptr ? "" : world->name,
         .rank = OwnRank(number),
         .host = placed.host,
         .pid = info.pid,
         .name = info.ray && !info.ray->name.empty() ? info.ray->name : info.title,
         .culprit = wording.finding.culprits.Contains(number)});
  }
}

}  // namespace

std::string Describe(const Wait& wait) {
  const auto end = [](Rank rank) {
    return rank == kNoPeer ? "any rank" : fmt::format("rank {}", OwnRank(rank));
  };
  switch (wait.type) {
    case Wait::kCollective:
      return fmt::format("{} #{} of {}", Printable(wait.call->operation), wait.sequence,
                         Describe(wait.group->group));
    case Wait::kTransfer:
      if (wait.call->operation == "connect")
        return "connecting to peers in " + Describe(wait.group->group);
      return fmt::format("the transfer from {} to {} in {}", end(wait.sender), end(wait.receiver),
                         Describe(wait.group->group));
    case Wait::kInit:
      return "init_process_group";
    case Wait::kSetup:
      return Describe(*wait.setup);
    case Wait::kByCounts:
      return fmt::format("collective #{} of NCCL's communicator {}", wait.sequence + 1,
                         Printable(wait.counted->hash));
    case Wait::kLogged:
      if (wait.logged->operation.empty()) return "an operation that timed out";
      return Printable(
          fmt::format("{} #{}{}", wait.logged->operation, wait.sequence,
                      wait.logged->group.empty() ? "" : " of group " + wait.logged->group));
    case Wait::kAtExit:
      return "the job's end";
    case Wait::kResource:
    case Wait::kRequest:
      return "the wait for " +
             (wait.awaited == nullptr ? "a message" : Printable(NameOf(wait.awaited->resource)));
    default:
      return "communication";
  }
}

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

void Word(const Wording& wording, const DeviceDetail& detail) {
  const DeviceFault& fault = *detail.faults.front();
  const auto lost = std::ranges::find(fault.host->ports, true, &NetworkPort::lost);
  const std::string trouble =
      (fault.gpu != nullptr ? TroublesOf(*fault.gpu) : TroublesOf(*lost)).front();
  const size_t more = detail.faults.size() - 1;
  const std::vector<size_t>& waits = wording.finding.waits;
  wording.Summarise("{} does not finish: on {}, {}{}",
                    waits.empty() ? "the GPU's work" : Describe(wording.WaitAt(waits.front())),
                    Printable(fault.host->host), trouble,
                    more == 0 ? ""
                              : fmt::format(", and there {} {}", more == 1 ? "is" : "are",
                                            Count(more, "more fault")));
  wording.words.next_step =
      wording.accused.empty()
          ? "Every host has such a fault, so look for what they share: a switch, or the driver."
          : "Read `dmesg` on that host, and restart the job without it.";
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
      Within(wording.accused, wording.facts.world) ? "Ranks" : "Processes", Join(stops, " -> "),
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

WordedFinding InWords(const Snapshot& snapshot, const Facts& facts, const Finding& finding) {
  const Naming naming(snapshot.worlds);
  WordedFinding words{finding};
  words.there = finding.Implicated();
  words.waits = {};
  words.detail = {};
  const Wording wording{facts, snapshot.looks.back().directory, finding, words};
  std::visit(
      [&]<typename Its>(const Its& detail) {
        if constexpr (std::is_same_v<Its, std::monostate>) {
          finding.kind == Kind::kStalled ? WordStall(wording) : WordRoot(wording);
        } else {
          Word(wording, detail);
        }
      },
      finding.detail);
  const Wait::Type type =
      finding.waits.empty() ? Wait::kCollective : wording.WaitAt(finding.waits.front()).type;
  if (type == Wait::kByReports)
    wording.AddEvidence("judged from hangscope.progress and the stacks");
  if (type == Wait::kByStacks) {
    const RankSet unseen = facts.Where(facts.world - facts.exited - facts.stopped,
                                       [](const RankFacts& its) { return its.stack == nullptr; });
    wording.AddEvidence("judged from stacks alone, with no record of the collectives{}",
                        unseen.empty() ? "" : ", and without " + Label(unseen));
  }
  AddStep(wording);
  AddRequests(wording);
  AddDetails(wording, snapshot.with_variables);
  AddLastMinutes(wording);
  AddFollowers(wording);
  AddQuotes(wording);
  AddPartings(wording);
  AddProcesses(wording);
  AddDeviceTrouble(snapshot.devices, words);
  if (finding.overdue && finding.progressing)
    wording.AddEvidence("it has lasted longer than --slow-limit, so it may well be endless");
  return words;
}

}  // namespace hangscope
