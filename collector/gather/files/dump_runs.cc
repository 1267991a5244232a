#include "collector/gather/files/dump_runs.h"

#include <map>
#include <set>

#include "collector/gather/files/eras.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

// What some dumps say of one group.
struct GroupHistory {
  RankSet members;
  int64_t last_entered = 0;
  int64_t entered_by_all = 0;           // every member must have come this far
  std::map<int64_t, Contract> entered;  // of the first dump alone, by sequence
  int64_t last_finished = 0;            // by that one
};

struct Run {
  std::set<Rank> ranks;
  std::map<std::pair<std::string, std::string>, GroupHistory> groups;

  void Add(const DumpFile& dump);
};

void Run::Add(const DumpFile& dump) {
  // A broadcast's root, for one, can finish some before another member has entered them.
  constexpr int64_t kMostLead = 64;
  ranks.insert(dump.rank);
  const RankCollectives& its = *dump.records;
  std::vector<std::vector<const CollectiveRecord*>> by_group(its.groups.size());
  for (const CollectiveRecord& record : its.records) {
    if (!its.calls[record.call].p2p) by_group[record.group].push_back(&record);
  }
  std::vector<bool> needs_all;
  needs_all.reserve(its.calls.size());
  for (const Call& call : its.calls) needs_all.push_back(NeedsEveryMember(call));
  for (size_t i = 0; i < its.groups.size(); ++i) {
    const ProcessGroup& group = its.groups[i];
    if (group.name.empty()) continue;
    GroupHistory& history = groups[{group.name, group.backend}];
    if (history.members.empty()) history.members = group.members;
    const auto& records = by_group[i];
    if (records.empty() || group.misnumbered) continue;
    const bool first = history.entered.empty();
    history.last_entered = std::max(history.last_entered, records.back()->sequence);
    // What has left the ring, or was left out of the dump, had finished.
    history.entered_by_all = std::max(history.entered_by_all, records[0]->sequence - kMostLead);
    for (const CollectiveRecord* record : records) {
      if (first) history.entered.emplace(record->sequence, ContractOf(its.calls[record->call]));
      // Gloo retires an operation that timed out.
      if (!record->Finished() || (group.backend == "gloo" && record == records.back())) continue;
      if (first) history.last_finished = record->sequence;
      if (needs_all[record->call])
        history.entered_by_all = std::max(history.entered_by_all, record->sequence);
    }
  }
}

Age::Run Compare(const Run& older, const Run& newer, int64_t gap_ns) {
  // Any closer, they may be two hosts' dumps that are named by local rank.
  constexpr int64_t kLeastRestartNs = 60'000'000'000;
  if (gap_ns > kLeastRestartNs &&
      std::ranges::any_of(older.ranks, [&](Rank rank) { return newer.ranks.contains(rank); }))
    return Age::kEarlier;
  bool share_a_group = false;
  size_t both_entered = 0;
  size_t both_finished = 0;
  size_t unlike = 0;
  for (const auto& [key, then] : older.groups) {
    const auto found = newer.groups.find(key);
    if (found == newer.groups.end()) continue;
    const GroupHistory& now = found->second;
    share_a_group = true;
    if (!then.members.empty() && !now.members.empty() && then.members != now.members)
      return Age::kEarlier;
    if (then.entered.empty() || now.entered.empty()) continue;
    if (then.entered_by_all > now.last_entered || now.entered_by_all > then.last_entered)
      return Age::kEarlier;
    for (const auto& [sequence, contract] : then.entered) {
      if (!now.entered.contains(sequence)) continue;
      ++both_entered;
      if (sequence > std::min(then.last_finished, now.last_finished)) continue;
      ++both_finished;
      unlike += now.entered.at(sequence) != contract ? 1 : 0;
    }
  }
  // A mismatch can go through, but not time and again.
  if (unlike > 1 && 4 * unlike > both_finished) return Age::kEarlier;
  // It stops where the others' records begin, as a rank's does that got stuck, however long ago.
  if (share_a_group && both_entered == 0) return Age::kNewest;
  if (gap_ns > kMostSkewNs) return Age::kLikelyEarlier;
  return both_finished == 0 ? Age::kNewest : Age::kLikelyNewest;
}

Interval SpanOf(const DumpFile& dump) {
  Interval span{INT64_MAX, 0};
  if (!dump.records) return span;
  for (const CollectiveRecord& record : dump.records->records)
    span = {std::min(span.begin, record.entered_ns), std::max(span.end, record.entered_ns)};
  return span;
}

}  // namespace

std::vector<Age> AgesOf(const std::vector<DumpFile>& dumps) {
  // No job is started again sooner.
  constexpr int64_t kSlackNs = 1'000'000'000;
  std::vector<Interval> spans(dumps.size());
  std::ranges::transform(dumps, spans.begin(), SpanOf);
  const std::vector<Era> eras = ErasOf(spans, kSlackNs);
  std::vector<Age> ages(dumps.size());
  if (eras.size() < 2) return ages;

  Run newest;
  for (const Era& era : eras) {
    Run own;
    for (const size_t file : era.files) own.Add(dumps[file]);
    const int64_t gap_ns = eras.front().span.begin - era.span.end;
    const Age::Run run = Compare(own, newest, gap_ns);
    for (const size_t file : era.files) {
      ages[file] = {run, eras.front().span.end - spans[file].end};
      if (run <= Age::kLikelyNewest) newest.Add(dumps[file]);
    }
  }
  return ages;
}

}  // namespace hangscope
