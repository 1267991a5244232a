// Puts a finding into words: those of its kind, and then what all kinds share.
#include "collector/report/words/device_trouble.h"
#include "collector/report/words/wording.h"

namespace hangscope {
namespace {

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
    wording.words.processes.push_back({.role = world == nullptr ? Role::kRank : world->role,
                                       .world = world == nullptr ? "" : world->name,
                                       .rank = OwnRank(number),
                                       .host = placed.host,
                                       .pid = placed.info.pid,
                                       .name = NameOf(placed.info),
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

WordedFinding InWords(const Snapshot& snapshot, const Facts& facts, const Finding& finding,
                      bool below_stacks) {
  const Naming naming(snapshot.worlds);
  WordedFinding words{finding};
  words.there = finding.Implicated();
  words.waits = {};
  words.detail = {};
  const Wording wording{facts, snapshot.looks.back().directory, finding, words, below_stacks};
  AddPrinted(wording);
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
    const RankSet unseen = facts.Where(facts.all_ranks - facts.exited - facts.stopped,
                                       [](const RankFacts& its) { return its.stack == nullptr; });
    wording.AddEvidence("judged from stacks alone, with no record of the collectives{}",
                        unseen.empty() ? "" : ", and without " + Label(unseen));
  }
  AddStep(wording);
  AddRequests(wording);
  AddDetails(wording, snapshot.with_variables);
  AddLastMinutes(wording);
  AddFollowers(wording);
  AddPartings(wording);
  AddProcesses(wording);
  AddDeviceTrouble(snapshot.devices, words);
  if (finding.overdue && finding.progressing)
    wording.AddEvidence("it has lasted longer than --slow-limit, so it may well be endless");
  return words;
}

}  // namespace hangscope
