// `straggler`: a rank keeps a moving job waiting, step after step. It needs the hosts' clock
// offsets, so a live job.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "collector/analysis/rules/rules.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

// Less than this is within the jitter of a loaded host's scheduler.
constexpr int64_t kLateNs = 10'000'000;
constexpr size_t kLeastLateArrivals = 8;
// The history that is judged ends once it holds this many, over this long.
constexpr size_t kEnoughLateArrivals = 64;
constexpr int64_t kEnoughNs = 2'500'000'000;
constexpr double kLeastShareLost = 0.1;

// When one collective's members arrived, on the broker's clock.
struct Arrivals {
  std::vector<int64_t> times;
  int64_t median = 0;
  int64_t last = 0;
};

using ArrivalsByGroup =
    std::unordered_map<const GroupSummary*, std::unordered_map<int64_t, Arrivals>>;

int64_t ArrivalOf(const RankFacts& its, const CollectiveRecord& record) {
  return ArrivalOf(record) - its.placed->clock.offset_ns;
}

bool HasTimes(const RankFacts& its) {
  return its.records != nullptr && its.placed != nullptr && !its.records->records.empty();
}

ArrivalsByGroup CollectArrivals(const Facts& facts) {
  ArrivalsByGroup groups;
  for (const Rank rank : facts.Where(facts.world, HasTimes).ToVector()) {
    const RankFacts& its = facts[rank];
    for (const CollectiveRecord& record : its.records->records) {
      if (its.records->calls[record.call].p2p) continue;
      groups[its.groups[record.group]][record.sequence].times.push_back(ArrivalOf(its, record));
    }
  }
  for (auto& [table, rows] : groups) {
    const size_t members = table->group.misnumbered ? SIZE_MAX : table->group.members.size();
    std::erase_if(rows, [&](const auto& row) { return row.second.times.size() < members; });
    for (auto& [sequence, arrivals] : rows) {
      std::vector<int64_t> times = std::move(arrivals.times);
      const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
      std::ranges::nth_element(times, middle);
      arrivals.median = *middle;
      arrivals.last = *std::max_element(middle, times.end());
    }
  }
  return groups;
}

// A rank that is late because it waited elsewhere is a victim, and on a crowded host every rank is
// late at times. So a straggler is late throughout, and hardly ever waits.
std::optional<StragglerDetail> Measure(const Facts& facts, const RankFacts& its,
                                       const ArrivalsByGroup& groups) {
  const RankCollectives& records = *its.records;
  const int64_t threshold = kLateNs + 4 * its.placed->clock.error_ns;
  const int64_t end = ArrivalOf(its, records.records.back());
  int64_t late = 0;
  int64_t waited = 0;
  int64_t waited_since_late = 0;
  int64_t previous = end;
  int64_t longest_gap = 0;
  size_t count = 0;
  bool costly = false;
  std::vector<const GroupSummary*> tables;
  for (auto record = records.records.rbegin(); record != records.records.rend(); ++record) {
    if (count >= kEnoughLateArrivals && end - previous >= kEnoughNs) break;
    const Call& call = records.calls[record->call];
    const int64_t arrival = ArrivalOf(its, *record);
    if (call.p2p) {
      if (record->Finished() && record->finished_ns == 0)
        return std::nullopt;  // Its wait is unknown.
      waited_since_late += std::max<int64_t>(record->finished_ns - ArrivalOf(*record), 0);
      continue;
    }
    const GroupSummary* table = its.groups[record->group];
    const auto& rows = groups.at(table);
    const auto row = rows.find(record->sequence);
    if (row == rows.end()) {
      if (count > 0) break;  // What it waited for there is unknown, so the history ends here.
      continue;
    }
    waited_since_late += row->second.last - arrival;
    // Calls issued in a burst are all late by the same time, which is lost only once.
    const auto earlier =
        std::find_if(std::next(record), records.records.rend(),
                     [&](const CollectiveRecord& other) { return !records.calls[other.call].p2p; });
    const int64_t delay =
        earlier == records.records.rend()
            ? 0
            : std::min(arrival - row->second.median, ArrivalOf(*record) - ArrivalOf(*earlier));
    if (delay < threshold || !NeedsEveryMember(call)) continue;
    ++count;
    late += delay;
    // A late call costs nothing while the GPU still has work queued, and then it ends late too.
    costly |= !facts.TraitsOf(*table).host_runs_ahead ||
              (record->finished_ns != 0 && 2 * (record->finished_ns - ArrivalOf(*record)) < delay);
    waited += std::exchange(waited_since_late, 0);
    longest_gap = std::max(longest_gap, std::exchange(previous, arrival) - arrival);
    if (std::ranges::count(tables, table) == 0) tables.push_back(table);
  }
  const int64_t span = end - previous;
  if (!costly || count < kLeastLateArrivals || 4 * waited > late || 4 * longest_gap > span)
    return std::nullopt;
  StragglerDetail lateness{records.rank, count,
                           static_cast<double>(late) / 1e9 / static_cast<double>(count),
                           static_cast<double>(span) / 1e9};
  // The earliest late arrival lost its time before the span began.
  lateness.share =
      std::min(lateness.mean_seconds * static_cast<double>(count - 1) / lateness.span_seconds, 1.0);
  if (lateness.share < kLeastShareLost) return std::nullopt;
  for (const GroupSummary* table : tables) lateness.peers |= table->group.members;
  return lateness;
}

}  // namespace

std::vector<Claim> FindStragglers(const Facts& facts, const WaitGraph&) {
  if (facts.moving.empty()) return {};
  const ArrivalsByGroup groups = CollectArrivals(facts);
  Claim claim{.kind = Kind::kStraggler, .state = JobState::kSlow, .may_follow = true};
  StragglerDetail worst;
  RankSet peers;
  for (const Rank rank : facts.Where(facts.world, HasTimes).ToVector()) {
    auto lateness = Measure(facts, facts[rank], groups);
    if (!lateness) continue;
    claim.accused.Add(rank);
    peers |= lateness->peers;
    if (lateness->mean_seconds > worst.mean_seconds) worst = std::move(*lateness);
  }
  if (claim.accused.empty()) return {};
  worst.peers = (peers - claim.accused) & facts.world;
  claim.to_compare = {worst.worst};
  claim.detail = worst;
  if (const auto lost = FindLostTime(facts.profiles, worst.worst, worst.peers))
    PointAt(*lost, claim);
  return {claim};
}

}  // namespace hangscope
