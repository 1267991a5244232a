// A straggler in a pipeline. Sends and recvs cannot be paired once a ring has wrapped, so it shows
// as the one rank that has long had nothing pending, while its peers nearly always have.
#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

constexpr int64_t kEnoughNs = 2'500'000'000;
constexpr int64_t kLeastSteps = 8;
// Stages are seldom quite even.
constexpr double kLeastExcess = 0.25;
constexpr double kLeastOwnShare = 0.8;
constexpr double kLeastPeersShare = 0.05;

struct FreeTime {
  double share = 0;
  double seconds = 0;  // that it is measured over
  // Its peers' recvs stay pending too if they post them ahead, but then so would its own.
  bool both_ways = false;
  bool timed = false;
};

// An end is noticed late unless the GPU has timed it, so this errs towards less.
std::optional<FreeTime> FreeTimeOf(const RankFacts& its) {
  if (its.records == nullptr || its.records->records.empty()) return std::nullopt;
  const auto& records = its.records->records;
  auto last =
      std::find_if(records.rbegin(), records.rend(), std::mem_fn(&CollectiveRecord::Finished));
  if (last == records.rend()) return std::nullopt;
  const int64_t end = last->entered_ns;
  int64_t longest_gap = 0;
  int64_t pending = 0;
  int64_t timed = 0;
  int64_t since = end;
  std::set<std::string_view> operations;
  for (++last; last != records.rend(); ++last) {
    if (end - since >= std::max(kEnoughNs, kLeastSteps * longest_gap)) break;
    const int64_t later = std::exchange(since, last->entered_ns);
    longest_gap = std::max(longest_gap, later - since);
    const bool by_plugin = last->started_ns != 0 && last->Finished();
    // A batch's members share one kernel.
    if (by_plugin ? last->finished_ns != last[-1].finished_ns
                  : last->duration_ns != last[-1].duration_ns)
      timed += by_plugin ? last->finished_ns - last->started_ns : last->duration_ns;
    pending +=
        (last->finished_ns == 0 ? later
                                : std::clamp(last->finished_ns, since, std::max(since, later))) -
        since;
    operations.insert(its.records->calls[last->call].operation);
  }
  const int64_t span = end - since;
  if (span <= 0 || span < (kLeastSteps - 2) * longest_gap) return std::nullopt;
  return FreeTime{
      std::max(1 - static_cast<double>(timed > 0 ? timed : pending) / static_cast<double>(span),
               0.0),
      static_cast<double>(span) / 1e9, operations.contains("send") && operations.contains("recv"),
      timed > 0};
}

std::vector<const GroupSummary*> GroupsWithTransfers(const Facts& facts) {
  std::set<const GroupSummary*> groups;
  for (const RankFacts& its : facts.ranks) {
    if (its.records == nullptr || std::ranges::none_of(its.records->calls, &Call::p2p)) continue;
    for (const CollectiveRecord& record : its.records->records) {
      if (its.records->calls[record.call].p2p) groups.insert(its.groups[record.group]);
    }
  }
  return {groups.begin(), groups.end()};
}

}  // namespace

std::optional<StragglerDetail> FindSlowStage(const Facts& facts) {
  std::optional<StragglerDetail> worst;
  for (const GroupSummary* table : GroupsWithTransfers(facts)) {
    const RankSet& members = table->group.members;
    if (!facts.TraitsOf(*table).host_runs_ahead || members.size() < 2) continue;
    std::vector<std::pair<FreeTime, Rank>> stages;
    for (const Rank rank : (members & facts.world).ToVector()) {
      if (const auto free = FreeTimeOf(facts[rank])) stages.emplace_back(*free, rank);
    }
    if (stages.size() < members.size()) continue;
    std::ranges::sort(stages, {}, [](const auto& stage) { return -stage.first.share; });
    const auto& [its, rank] = stages.front();
    const double excess = its.share - stages[1].first.share;
    // A recv that is posted ahead is timed as a wait, so its rank seems never to work.
    if (its.timed && (its.share < kLeastOwnShare || stages.back().first.share < kLeastPeersShare))
      continue;
    if (its.both_ways && excess >= (worst ? worst->share : kLeastExcess))
      worst = {.worst = rank,
               .span_seconds = its.seconds,
               .share = excess,
               .peers = members,
               .basis = StragglerDetail::kByIdleTime};
  }
  return worst;
}

}  // namespace hangscope
