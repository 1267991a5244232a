#include "collector/analysis/cycles_and_stalls.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/analysis/phrases.h"
#include "collector/analysis/rules/habit.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostLines = 4;

std::string DescribeRecord(const RankEvidence& its, const CollectiveRecord& record) {
  const Call& call = its.records->calls[record.call];
  if (call.peer != kNoPeer) {
    return fmt::format("{} rank {}", call.operation == "send" ? "a send to" : "a recv from",
                       call.peer);
  }
  return fmt::format("{} of {}", Printable(call.operation),
                     Describe(its.tables[record.group]->group));
}

// Those who broke the order of their earlier steps, if all the rest are known to have kept it.
RankSet WhoChangedOrder(const Scene& scene, const RankSet& ranks, Finding& finding) {
  RankSet changed;
  bool new_calls = false;
  std::string example;
  for (const Rank rank : ranks.ToVector()) {
    const RankEvidence& its = scene.evidence[rank];
    const CollectiveRecord* first = scene.waits.first_record[rank];
    const Habit habit = first == nullptr ? Habit() : HabitOf(*its.records, *first);
    if (habit.verdict == Habit::kUnknown) return {};
    if (!habit.Broken()) continue;
    if (changed.empty()) {
      example = fmt::format("rank {} entered {} where earlier steps entered {}", rank,
                            DescribeRecord(its, *habit.made), DescribeRecord(its, *habit.usual));
    }
    changed.Add(rank);
    new_calls |= habit.verdict == Habit::kNewCall;
  }
  // A new call may be a new phase that the others should have begun too.
  if (changed == ranks || (new_calls && 2 * changed.size() >= ranks.size())) return {};
  if (!changed.empty()) finding.evidence.push_back(example);
  return changed;
}

std::optional<Frame> PlaceOf(const Scene& scene, Rank rank) {
  const RankEvidence& its = scene.evidence[rank];
  const CollectiveRecord* first = scene.waits.first_record[rank];
  const Stack* stack = first == nullptr ? nullptr
                                        : scene.evidence.CallSite(
                                              rank, its.tables[first->group]->group,
                                              first->sequence, its.records->calls[first->call].p2p);
  if (stack == nullptr) stack = its.stack;
  return stack == nullptr ? std::nullopt : InnermostUserFrame(*stack);
}

Finding JudgeCycle(const Scene& scene, const Sink& sink) {
  Finding finding{.kind = Kind::kCycle};
  finding.culprits = WhoChangedOrder(scene, sink.ranks, finding);
  const bool tie = finding.culprits.empty();
  if (tie) finding.suspects = sink.ranks;
  scene.graph.Trace({finding.Implicated(), tie ? sink.waits : std::vector<size_t>()}, finding);

  const auto cycle = scene.graph.CycleThrough(finding.Implicated().First());
  std::vector<std::string> stops;
  for (size_t i = 0; i < cycle.size() && i < kMostLines; ++i) {
    const auto [rank, wait] = cycle[i];
    stops.push_back(std::to_string(rank));
    finding.evidence.push_back(fmt::format("rank {} waits for rank {} in {}", rank,
                                           cycle[(i + 1) % cycle.size()].first,
                                           scene.waits.all[wait].name));
  }
  if (cycle.size() > kMostLines)
    stops.push_back(fmt::format("({} more)", cycle.size() - kMostLines));
  if (!cycle.empty()) stops.push_back(stops.front());
  const std::string blame = tie ? "Nothing shows which of them is wrong."
                                : Sentence(fmt::format("{} changed the order of earlier steps",
                                                       scene.evidence.Name(finding.culprits)));
  finding.summary = fmt::format("Ranks wait for each other: {}. {}", Join(stops, " -> "), blame);
  // Operations that were only posted, or are only queued, may still be joined in time.
  finding.certain =
      std::ranges::none_of(sink.waits,
                           [&](size_t wait) { return scene.waits.all[wait].missing.empty(); }) &&
      (!tie || sink.ranks == scene.evidence.Where(sink.ranks, [](const RankEvidence& its) {
        return its.stack != nullptr && InCommunication(*its.stack);
      }));
  if (!tie) finding.where = PlaceOf(scene, finding.culprits.First());
  finding.next_step = "Make these ranks issue their operations in an order that agrees.";
  return finding;
}

// The plugin sees every start. PyTorch's timing events do too, but its one note of them also counts
// the group's transfers, and then says nothing of a collective.
bool SeesStarts(const RankCollectives& rank, uint32_t group) {
  if (std::ranges::any_of(rank.records, &CollectiveRecord::started_ns)) return true;
  return !rank.ends_unseen && std::ranges::any_of(rank.records, &CollectiveRecord::duration_ns) &&
         std::ranges::none_of(rank.records, [&](const CollectiveRecord& record) {
           return record.group == group && rank.calls[record.call].p2p;
         });
}

// Those whose GPU has not begun the collective, where their peers' have.
RankSet NotBegunOnDevice(const Scene& scene, const Wait& wait) {
  const auto having = [&](Progress progress) {
    return scene.evidence.Where(wait.waiters, [&](const RankEvidence& its) {
      const CollectiveRecord* first =
          its.records == nullptr ? nullptr : scene.waits.first_record[its.records->rank];
      return first != nullptr && its.tables[first->group] == wait.table &&
             first->progress == progress &&
             (progress == Progress::kStarted || SeesStarts(*its.records, first->group));
    });
  };
  if (wait.type != Wait::kCollective || having(Progress::kStarted).empty()) return {};
  return having(Progress::kEntered);
}

Finding JudgeStalls(const Scene& scene, const std::vector<size_t>& stalled) {
  Finding finding{.kind = Kind::kStalled};
  scene.graph.Trace({{}, stalled}, finding);
  const Wait& wait = scene.waits.all[stalled.front()];
  const std::string others =
      stalled.size() == 1 ? ""
                          : fmt::format(", nor {}", Count(stalled.size() - 1, "other operation"));
  if (wait.opaque) {
    finding.summary = Sentence(
        fmt::format("{} does not finish{}, and we cannot see whom it needs", wait.name, others));
    finding.next_step = "Compare the ranks with `hangscope request stacks` while the job hangs.";
  } else if (const RankSet behind = NotBegunOnDevice(scene, wait); !behind.empty()) {
    // Not culprits: the kernel in the way could be one that waits for another rank, unrecorded.
    finding.suspects = behind;
    finding.summary = Sentence(
        fmt::format("{} {} queued {}, but an earlier kernel keeps {} GPU from beginning it",
                    scene.evidence.Name(behind), Verb(behind, "has", "have"), wait.name,
                    Verb(behind, "its", "their")));
    finding.next_step = fmt::format(
        "Find the kernel launched before it: `hangscope request stacks --ranks {}`, or cuda-gdb.",
        behind.First());
  } else {
    finding.summary =
        fmt::format("Every member has entered {}, and it does not finish{}.", wait.name, others);
    finding.next_step =
        wait.type == Wait::kJoin || wait.type == Wait::kFirstUse
            ? "Check MASTER_ADDR, MASTER_PORT, the network interface and any firewall."
            : "Check the network and GPUs of those hosts, and that all members pass the same root.";
  }
  if (std::ranges::all_of(stalled, [&](size_t index) { return scene.waits.all[index].connects; }))
    finding.state = JobState::kSlow;
  finding.evidence.push_back("in it: " + scene.evidence.Name(wait.waiters));
  if (!wait.finished.empty()) {
    finding.suspects = wait.waiters;
    finding.evidence.push_back(fmt::format(
        "{} finished it; of those left, one may be starving the next", wait.finished.Label()));
  }
  return finding;
}

}  // namespace

std::vector<Finding> JudgeCyclesAndStalls(const Scene& scene, const std::vector<Sink>& sinks) {
  std::vector<Finding> findings;
  std::vector<size_t> stalled;
  for (const Sink& sink : sinks) {
    // Ranks queued behind their own operations form a sink, but wait for no other rank.
    if (sink.ranks.size() > 1 && sink.waits.size() > 1) {
      findings.push_back(JudgeCycle(scene, sink));
    } else {
      stalled.insert(stalled.end(), sink.waits.begin(), sink.waits.end());
    }
  }
  if (!stalled.empty()) findings.push_back(JudgeStalls(scene, stalled));
  return findings;
}

}  // namespace hangscope
