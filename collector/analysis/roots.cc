#include "collector/analysis/roots.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "collector/analysis/phrases.h"
#include "collector/analysis/rules/habit.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// The wait that has needed this rank for longest, or null.
const Wait* LongestWaitFor(const Scene& scene, Rank rank) {
  const Wait* longest = nullptr;
  for (const size_t index : scene.graph.WaitsFor(rank)) {
    const Wait& wait = scene.waits.all[index];
    if (longest == nullptr || wait.seconds > longest->seconds + 0.5) longest = &wait;
  }
  return longest;
}

std::optional<Kind> KindOf(const Scene& scene, Rank rank, bool holder) {
  const RankEvidence& its = scene.evidence[rank];
  if (its.exited) return Kind::kExited;
  if (its.stopped) return Kind::kStopped;
  if (its.unheard || its.stale) return std::nullopt;
  if (holder) return Kind::kStalled;
  if (its.moving) return Kind::kBusy;
  // Whatever its helpers are doing, it may itself be in a wait that we cannot see.
  if (its.stack == nullptr ? its.records == nullptr : InCommunication(*its.stack))
    return std::nullopt;
  if (its.Joined() && its.records == nullptr) return std::nullopt;
  // NCCL waits there for the subgroup's other members on its host.
  if (its.records != nullptr && its.records->setup.call == Setup::kDestroy &&
      its.records->setup.group != kDefaultGroup)
    return std::nullopt;
  // Its GPU may be in a collective that leaves no record, as those of a CUDA graph do in PyTorch.
  if (its.spinning || (its.work.empty() &&
                       (its.waits_for_gpu || (its.stack != nullptr && InDeviceWait(*its.stack)))))
    return std::nullopt;
  if (!its.work.empty()) return Kind::kBusy;
  const Wait* wait = LongestWaitFor(scene, rank);
  if (!its.Joined()) {
    // A rank without the probe looks unjoined too, but has got past init_process_group.
    return wait->type == Wait::kJoin || OutsideCommunication(*its.stack)
               ? std::optional(Kind::kNeverJoined)
               : std::nullopt;
  }
  if (its.records->unrecorded_transfers && its.stack == nullptr) return std::nullopt;
  return wait->type == Wait::kJoin ? Kind::kNeverJoined : Kind::kAbsent;
}

void AddLastRecord(const Evidence& evidence, Rank rank, Finding& finding) {
  const RankEvidence& its = evidence[rank];
  if (its.records == nullptr || its.records->records.empty()) return;
  const CollectiveRecord& last = its.records->records.back();
  const Call& call = its.records->calls[last.call];
  std::string line = fmt::format("rank {} last entered {}{} of {}", rank, Printable(call.operation),
                                 call.p2p ? "" : fmt::format(" #{}", last.sequence),
                                 Describe(its.tables[last.group]->group));
  if (its.AgeOf(last) > 0) line += fmt::format(", {} ago", DescribeSeconds(its.AgeOf(last)));
  if (last.site != kNoSite) {
    if (const auto site = InnermostUserFrame(its.records->sites[last.site]))
      line += ", from " + Describe(*site);
  }
  finding.evidence.push_back(line);
}

// What the ranks hold up: "all_reduce #6 of group tp [2-3]", and how many other operations.
std::string HeldUp(const Scene& scene, const RankSet& ranks) {
  std::set<size_t> waits;
  const Wait* longest = nullptr;
  for (const Rank rank : ranks.ToVector()) {
    for (const size_t index : scene.graph.WaitsFor(rank)) waits.insert(index);
    if (longest == nullptr) longest = LongestWaitFor(scene, rank);
  }
  if (longest == nullptr) return "";
  const bool needs_all = (ranks - longest->missing).empty();
  return needs_all
             ? longest->name
             : fmt::format("{} and {}", longest->name, Count(waits.size() - 1, "other operation"));
}

void Explain(const Scene& scene, const RankSet& ranks, Finding& finding) {
  const RankEvidence& its = scene.evidence[ranks.First()];
  const std::string name = scene.evidence.Name(ranks);
  const std::string held_up = HeldUp(scene, ranks);
  const std::string holds_up =
      held_up.empty() ? "" : fmt::format(", and {} up {}", Verb(ranks, "holds", "hold"), held_up);
  const std::string call = its.stack == nullptr ? "" : Printable(LibraryCall(*its.stack));
  const std::string pid = its.placed == nullptr ? "PID" : std::to_string(its.placed->info.pid);
  const std::string stacks = fmt::format("`hangscope request stacks --ranks {}`", ranks.First());
  const bool live = scene.evidence.Source().live;
  switch (finding.kind) {
    case Kind::kExited:
      finding.state = JobState::kFailed;
      finding.certain = true;
      finding.summary = fmt::format("{} {} exited{}", name, Verb(ranks, "has", "have"), holds_up);
      finding.doing = "last seen there";
      finding.next_step =
          "Read the end of its log, and `dmesg` on its host in case memory ran out.";
      return;
    case Kind::kStopped:
      finding.summary = fmt::format(
          "{} {} stopped by a signal or a debugger{}",
          ranks.size() == 1 && its.placed != nullptr
              ? fmt::format("rank {} ({}, pid {})", ranks.First(), Printable(its.placed->host), pid)
              : ranks.Label(),
          Verb(ranks, "is", "are"), holds_up);
      finding.doing = "stopped";
      finding.next_step = fmt::format("`kill -CONT {}` on its host resumes it.", pid);
      return;
    case Kind::kStalled: {
      const Wait& held = scene.waits.all[scene.waits.of_rank[ranks.First()].front()];
      finding.summary = fmt::format("{} still {} what {} peers have finished", name,
                                    Verb(ranks, "holds", "hold"), Verb(ranks, "its", "their"));
      finding.evidence.push_back(fmt::format("rank {} is in {}, which {} finished", ranks.First(),
                                             held.name, held.finished.Label()));
      finding.seconds = std::max(finding.seconds, held.seconds);
      finding.next_step = "Check its GPU and network link (`nvidia-smi -q`, Xid lines in `dmesg`).";
      return;
    }
    case Kind::kBusy:
      finding.state = JobState::kSlow;
      finding.summary =
          fmt::format("{} {} still working{}", name, Verb(ranks, "is", "are"), holds_up);
      finding.doing = (call.empty() ? "working: " : "working in " + call + ": ") + its.work;
      finding.next_step = fmt::format(
          "Wait if this is expected; `hangscope request profile --ranks {}` shows the work.",
          ranks.First());
      return;
    default:
      finding.summary = fmt::format("{} never {} {}", name,
                                    finding.kind == Kind::kAbsent ? "entered" : "reached", held_up);
      finding.doing = call.empty() ? "blocked" : "blocked in " + call;
      finding.next_step =
          live ? fmt::format("Find what that line waits for; {} shows the whole stack.", stacks)
               : "A dump holds no stack of the present: read that rank's log, or rerun under "
                 "`hangscope`.";
      AddLastRecord(scene.evidence, ranks.First(), finding);
  }
}

void Withhold(Finding& finding, const std::string& why) {
  finding.suspects = std::exchange(finding.culprits, {});
  finding.evidence.push_back(why);
}

// Whether everything that we can see is as it would be if only these ranks were at fault.
bool AllElseIsWaiting(const Scene& scene, const Finding& finding, const RankSet& ranks) {
  const RankSet others = RankSet::FirstN(scene.evidence.WorldSize()) - ranks;
  if (!(others - finding.waiting).empty()) return false;
  for (const Wait& wait : scene.waits.all) {
    // Those who finished it had everyone's part, so those still in it may have stalled themselves.
    if (!wait.finished.empty() && wait.table->group.backend != "gloo") return false;
  }
  // One that has left the order of its earlier steps could be what the unheard ranks wait for.
  std::set<Habit::Verdict> habits;
  for (const Rank rank : others.ToVector()) {
    if (const CollectiveRecord* first = scene.waits.first_record[rank])
      habits.insert(HabitOf(*scene.evidence[rank].records, *first).verdict);
  }
  const bool unanimous = others.size() > 1 && scene.waits.all.size() == 1 && habits.size() == 1;
  habits.erase(Habit::kKept);
  return unanimous || habits.empty();
}

bool OnOneHost(const Evidence& evidence, const RankSet& ranks) {
  const PlacedRank* first = evidence[ranks.First()].placed;
  return ranks.size() == 1 ||
         (first != nullptr && ranks == evidence.Where(ranks, [&](const RankEvidence& its) {
           return its.placed != nullptr && its.placed->host == first->host;
         }));
}

Finding JudgeUnheard(const Scene& scene, bool sole_lead) {
  const Evidence& evidence = scene.evidence;
  const RankSet ranks = evidence.Where([](const RankEvidence& its) { return its.unheard; });
  Finding finding{.kind = Kind::kSilent, .culprits = ranks};
  scene.graph.Trace({ranks}, finding);
  const RankEvidence& its = evidence[ranks.First()];
  const bool live = evidence.Source().live;
  const Wait* wait = LongestWaitFor(scene, ranks.First());
  if (live && its.placed == nullptr && wait != nullptr && wait->type == Wait::kJoin)
    finding.kind = Kind::kNeverJoined;
  finding.summary =
      Sentence(fmt::format("{} from {}, and others wait for {} in {}",
                           live ? "nothing is heard" : "there is no usable dump",
                           evidence.Name(ranks), Verb(ranks, "it", "them"), HeldUp(scene, ranks)));
  if (its.placed != nullptr) {
    finding.evidence.push_back(fmt::format(
        "rank {} was {} when last heard, {} ago", ranks.First(), StateName(its.placed->info.state),
        DescribeSeconds(static_cast<double>(its.placed->heard_ms_ago) / 1e3)));
  }
  if (its.stack != nullptr) {
    finding.where = InnermostUserFrame(*its.stack);
    finding.doing = "last seen there";
  }
  finding.next_step =
      live ? "Check that the host is up and reachable, and read the job's log there."
           : "A rank that crashed or froze writes no dump: read its log, or find the dump.";
  // A rank that was never heard of may be running well, with no agent beside it.
  if (!sole_lead || (live && its.placed == nullptr) || !OnOneHost(evidence, ranks) ||
      !AllElseIsWaiting(scene, finding, ranks)) {
    Withhold(finding, fmt::format("{} may be waiting for another rank, unseen",
                                  Verb(ranks, "it", "some of them")));
  }
  return finding;
}

}  // namespace

RootFindings JudgeRoots(const Scene& scene, const RankSet& roots, const RankSet& holders) {
  RootFindings found;
  std::map<std::pair<Kind, std::optional<Frame>>, RankSet> alike;
  std::map<const Stack*, std::optional<Frame>> places;
  for (const Rank rank : roots.ToVector()) {
    const Stack* stack = scene.evidence[rank].stack;
    const auto kind = KindOf(scene, rank, holders.Contains(rank));
    if (!kind) {
      found.unseen.Add(rank);
      continue;
    }
    if (stack != nullptr && !places.contains(stack)) places[stack] = InnermostUserFrame(*stack);
    alike[{*kind, *kind == Kind::kExited ? std::nullopt : places[stack]}].Add(rank);
  }
  for (const auto& [key, ranks] : alike) {
    Finding finding{.kind = key.first, .culprits = ranks, .where = key.second};
    scene.graph.Trace({ranks}, finding);
    const RankEvidence& its = scene.evidence[ranks.First()];
    if (finding.kind == Kind::kStalled && finding.waiting.empty() &&
        !scene.evidence.Source().live && its.records->groups.front().backend == "gloo") {
      continue;  // Gloo retires an operation a moment after its caller has gone on to dump.
    }
    Explain(scene, ranks, finding);
    finding.summary = Sentence(finding.summary);
    // One death brings down its neighbours, and we cannot tell which came first.
    const RankSet exited =
        scene.evidence.Where([](const RankEvidence& other) { return other.exited; });
    if (finding.kind == Kind::kExited && exited.size() > 1) {
      finding.culprits = exited;
      Withhold(finding, fmt::format("{} have exited, and some may only have followed the first",
                                    exited.Label()));
    } else if (finding.kind == Kind::kExited && its.stack != nullptr) {
      finding.where = InnermostUserFrame(*its.stack);
    }
    found.clear.push_back(std::move(finding));
  }
  return found;
}

std::vector<Finding> JudgeUnseen(const Scene& scene, const RankSet& unseen, bool sole_lead) {
  const Evidence& evidence = scene.evidence;
  const RankSet heard =
      evidence.Where(unseen, [](const RankEvidence& its) { return !its.unheard; });
  std::vector<Finding> findings;
  if (heard != unseen) findings.push_back(JudgeUnheard(scene, sole_lead && heard.empty()));
  if (heard.empty()) return findings;

  Finding finding{.kind = Kind::kAbsent, .suspects = heard};
  scene.graph.Trace({heard}, finding);
  const RankEvidence& its = evidence[heard.First()];
  finding.summary =
      Sentence(fmt::format("{} {} not seen to enter {}, but may be waiting for another rank",
                           evidence.Name(heard), Verb(heard, "was", "were"), HeldUp(scene, heard)));
  // Long work looks the same, on the GPU or in a thread whose stack was not read.
  if (heard == evidence.Where(heard, [](const RankEvidence& one) {
        return one.waits_for_gpu || (one.spinning && one.stack == nullptr);
      })) {
    finding.kind = Kind::kBusy;
    finding.state = JobState::kSlow;
  }
  if (its.stale) {
    finding.state = JobState::kUnknown;
    finding.evidence.push_back(fmt::format(
        "rank {}'s dump is older than the others: they have finished what it has not entered",
        heard.First()));
    finding.next_step = "Take all dumps while the job hangs, and remove those of earlier runs.";
  } else if (its.stack != nullptr) {
    finding.where = InnermostUserFrame(*its.stack);
    finding.doing =
        "in " + Printable(LibraryCall(*its.stack).empty() ? "that line" : LibraryCall(*its.stack));
    finding.evidence.emplace_back(
        its.records == nullptr ? "it gave no records"
        : its.waits_for_gpu
            ? "it waits for its GPU, in a kernel of its own or one that leaves no record"
        : its.spinning || InDeviceWait(*its.stack)
            ? "it seems to wait for its GPU, in a kernel of its own or one that leaves no record"
            : "that call leaves no record, so we cannot see whom it waits for");
    finding.next_step = "Compare the ranks with `hangscope request stacks`.";
  } else if (evidence.Source().live && its.records != nullptr) {
    finding.evidence.emplace_back("its stack was not read, and it may be in a wait with no record");
    finding.next_step = "`hangscope diagnose --native` pauses it for a moment to read its stack.";
  } else {
    finding.evidence.emplace_back(
        its.records == nullptr
            ? "it gave no records"
            : "the job sends and receives over gloo, which PyTorch's dumps leave out");
    finding.next_step =
        "Rerun under `hangscope`, and use `hangscope diagnose` while the job hangs.";
  }
  findings.push_back(std::move(finding));
  return findings;
}

}  // namespace hangscope
