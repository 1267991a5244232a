// Which ranks come late to their collectives, step after step. It needs the hosts' clock offsets,
// so a live job.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "collector/analysis/sources/sources.h"
#include "collector/analysis/sources/witnesses.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

// Less than this is within the jitter of a loaded host's scheduler.
constexpr int64_t kLateNs = 10'000'000;
constexpr size_t kLeastLateArrivals = 8;
// The history that is judged ends once it holds this many, over this long.
constexpr size_t kEnoughLateArrivals = 64;
constexpr int64_t kEnoughNs = 2'500'000'000;

// When one collective's members arrived, on the broker's clock.
struct Arrivals {
  std::vector<int64_t> times;
  // All members end together, so where each has timed it on its GPU, the shortest came last.
  std::vector<int64_t> negated_durations;
  bool timed = false;
  int64_t median = 0;
  int64_t last = 0;
  // Some members' records were not fetched, so the last may have come at any time up to the end.
  bool partial = false;
  int64_t first_end = INT64_MAX;
};

using ArrivalsByGroup =
    std::unordered_map<const GroupSummary*, std::unordered_map<int64_t, Arrivals>>;

int64_t ArrivalOf(const RankFacts& its, const CollectiveRecord& record) {
  return ArrivalOf(record) - its.placed->clock.offset_ns;
}

bool HasTimes(const RankFacts& its) {
  return its.records != nullptr && its.placed != nullptr && !its.records->records.empty();
}

// INT64_MAX if it is not known.
int64_t EndOf(const RankFacts& its, const CollectiveRecord& record) {
  return record.finished_ns == 0 || its.records->groups[record.group].unconfirmed
             ? INT64_MAX
             : record.finished_ns - its.placed->clock.offset_ns;
}

// The latest that the last member can have come, on the row's scale.
std::optional<int64_t> LastArrival(const Arrivals& row, const RankFacts& its,
                                   const CollectiveRecord& record) {
  if (!row.partial) return row.last;
  if (row.timed) return 0;
  const bool ends_together = NeedsEveryMember(its.records->calls[record.call]);
  const int64_t end = ends_together ? row.first_end : EndOf(its, record);
  return end == INT64_MAX ? std::nullopt : std::optional(std::max(end, row.last));
}

// In the order of its records' own. Null for one that its summary lacks.
std::vector<const GroupSummary*> GroupsOf(const Facts& facts, const RankFacts& its) {
  std::vector<const GroupSummary*> groups;
  groups.reserve(its.records->groups.size());
  for (const ProcessGroup& group : its.records->groups)
    groups.push_back(facts.summary->GroupOf(*its.row, group));
  return groups;
}

// How many members' arrivals a row needs. Of a large group, some witnesses speak for those whose
// records were not fetched.
size_t Quorum(const Facts& facts, const ProcessGroup& group) {
  const size_t unasked =
      facts
          .Where(group.members,
                 [](const RankFacts& its) { return its.row != nullptr && its.records == nullptr; })
          .size();
  const size_t asked = group.members.size() - unasked;
  return group.misnumbered || (unasked > 0 && asked < kWitnesses) ? SIZE_MAX : asked;
}

ArrivalsByGroup CollectArrivals(const Facts& facts) {
  ArrivalsByGroup groups;
  for (const Rank rank : facts.Where(facts.all_ranks, HasTimes).ToVector()) {
    const RankFacts& its = facts[rank];
    const std::vector<const GroupSummary*> tables = GroupsOf(facts, its);
    for (const CollectiveRecord& record : its.records->records) {
      if (its.records->calls[record.call].p2p) continue;
      Arrivals& arrivals = groups[tables[record.group]][record.sequence];
      arrivals.times.push_back(ArrivalOf(its, record));
      arrivals.first_end = std::min(arrivals.first_end, EndOf(its, record));
      if (record.duration_ns > 0 && record.started_ns == 0)
        arrivals.negated_durations.push_back(-record.duration_ns);
    }
  }
  for (auto& [table, rows] : groups) {
    const size_t members = table == nullptr ? SIZE_MAX : Quorum(facts, table->group);
    std::erase_if(rows, [&](const auto& row) { return row.second.times.size() < members; });
    for (auto& [sequence, arrivals] : rows) {
      arrivals.partial = members < table->group.members.size();
      arrivals.timed = arrivals.negated_durations.size() == arrivals.times.size();
      std::vector<int64_t> times =
          std::move(arrivals.timed ? arrivals.negated_durations : arrivals.times);
      const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
      std::ranges::nth_element(times, middle);
      arrivals.median = *middle;
      arrivals.last = *std::max_element(middle, times.end());
    }
  }
  return groups;
}

// Calls that overlap the work, as DDP's do, hold nobody up until the last. A GPU that is 2% slower
// is later at each of them, and costs only what it is late by in the end.
class Growth {
 public:
  void AddEarlier(int64_t delay) {
    const bool rose = delay < std::exchange(later_, delay);
    rises_ += rose ? 1 : -2;
    if (!rose) peaks_ += delay;
  }
  double ShareLost(int64_t all_delays) const {
    return rises_ > 0 ? static_cast<double>(peaks_) / static_cast<double>(all_delays) : 1;
  }

 private:
  int64_t later_ = 0;
  int64_t peaks_ = 0;
  int64_t rises_ = 0;  // above 0 once two in three have risen
};

// A checkpoint or two, among a loaded host's small delays, is not lateness step after step.
int64_t SumWithoutRarities(std::vector<int64_t> delays) {
  const auto usual = delays.begin() + kLeastLateArrivals - 1;
  std::ranges::nth_element(delays, usual, std::greater());
  int64_t sum = 0;
  for (const int64_t delay : delays) sum += std::min(delay, 4 * *usual);
  return sum;
}

// A rank that is late because it waited elsewhere is a victim, and on a crowded host every rank is
// late at times. So a straggler is late throughout, and hardly ever waits.
std::optional<Lateness> Measure(const Facts& facts, const RankFacts& its,
                                const ArrivalsByGroup& groups) {
  const RankCollectives& records = *its.records;
  const int64_t threshold = kLateNs + 4 * its.placed->clock.error_ns;
  const int64_t end = ArrivalOf(its, records.records.back());
  std::vector<int64_t> delays;
  int64_t waited = 0;
  int64_t waited_since_late = 0;
  int64_t previous = end;
  int64_t longest_gap = 0;
  bool costly = false;
  bool timed = false;
  Growth growth;
  const std::vector<const GroupSummary*> own_groups = GroupsOf(facts, its);
  std::vector<const GroupSummary*> tables;
  for (auto record = records.records.rbegin(); record != records.records.rend(); ++record) {
    if (delays.size() >= kEnoughLateArrivals && end - previous >= kEnoughNs) break;
    const Call& call = records.calls[record->call];
    const int64_t arrival = ArrivalOf(its, *record);
    if (call.p2p) {
      if (record->Finished() && record->finished_ns == 0)
        return std::nullopt;  // Its wait is unknown.
      waited_since_late += std::max<int64_t>(record->finished_ns - ArrivalOf(*record), 0);
      continue;
    }
    const GroupSummary* table = own_groups[record->group];
    const auto& rows = groups.at(table);
    const auto row = rows.find(record->sequence);
    const auto last = row == rows.end() ? std::nullopt : LastArrival(row->second, its, *record);
    if (!last) {
      // What it waited for there is unknown, so the history ends here.
      if (!delays.empty()) break;
      continue;
    }
    const int64_t in_row = row->second.timed ? -record->duration_ns : arrival;
    waited_since_late += *last - in_row;
    // Its peers went on to the next call meanwhile, as they do after each of DDP's buckets.
    const auto overlapped = [&](const CollectiveRecord& one) {
      const GroupSummary* its_table = own_groups[one.group];
      if (its_table == nullptr || facts.TraitsOf(*its_table).host_runs_ahead) return false;
      const auto next = groups.at(its_table).find(one.sequence + 1);
      return next != groups.at(its_table).end() && next->second.median < ArrivalOf(its, one);
    };
    if (overlapped(*record)) continue;
    // Calls issued in a burst are all late by the same time, which is lost only once.
    const auto earlier =
        std::find_if(std::next(record), records.records.rend(), [&](const CollectiveRecord& other) {
          return !records.calls[other.call].p2p && !overlapped(other);
        });
    const int64_t delay =
        earlier == records.records.rend()
            ? 0
            : std::min(in_row - row->second.median, ArrivalOf(*record) - ArrivalOf(*earlier));
    if (delay < threshold || !NeedsEveryMember(call)) continue;
    delays.push_back(delay);
    timed = row->second.timed;
    if (facts.TraitsOf(*table).host_runs_ahead) growth.AddEarlier(delay);
    // A late call costs nothing while the GPU still has work queued, and then it ends late too.
    costly |= timed || !facts.TraitsOf(*table).host_runs_ahead ||
              (record->finished_ns != 0 && 2 * (record->finished_ns - ArrivalOf(*record)) < delay);
    waited += std::exchange(waited_since_late, 0);
    longest_gap = std::max(longest_gap, std::exchange(previous, arrival) - arrival);
    if (std::ranges::count(tables, table) == 0) tables.push_back(table);
  }
  const int64_t span = end - previous;
  const size_t count = delays.size();
  if (!costly || count < kLeastLateArrivals || 4 * longest_gap > span) return std::nullopt;
  const int64_t late = SumWithoutRarities(std::move(delays));
  if (4 * waited > late) return std::nullopt;
  Lateness lateness{count, static_cast<double>(late) / 1e9 / static_cast<double>(count),
                    static_cast<double>(span) / 1e9};
  lateness.timed = timed;
  // The earliest late arrival lost its time before the span began.
  lateness.share = std::min(growth.ShareLost(late) * lateness.mean_seconds *
                                static_cast<double>(count - 1) / lateness.span_seconds,
                            1.0);
  for (const GroupSummary* table : tables) lateness.peers |= table->group.members;
  return lateness;
}

}  // namespace

void AddLateness(Facts& facts) {
  if (facts.moving.empty()) return;
  const ArrivalsByGroup groups = CollectArrivals(facts);
  for (const Rank rank : facts.Where(facts.all_ranks, HasTimes).ToVector()) {
    if (auto lateness = Measure(facts, facts[rank], groups))
      facts.late[rank] = std::move(*lateness);
  }
}

}  // namespace hangscope
