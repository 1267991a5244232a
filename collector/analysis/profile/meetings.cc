#include "collector/analysis/profile/meetings.h"

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/operations.h"

namespace hangscope {

std::optional<GroupKey> KeyOf(const ProcessGroup& group) {
  if (group.name.empty() || group.misnumbered) return std::nullopt;
  // A communicator's name is unique, and its members may be known to some callers only.
  return GroupKey(group.name, group.backend, group.size > 0 ? RankSet() : group.members);
}

void Meetings::Add(const RankCollectives& records) {
  std::vector<Group*> groups;
  groups.reserve(records.groups.size());
  for (const ProcessGroup& group : records.groups) {
    const auto key = KeyOf(group);
    groups.push_back(key ? &groups_[*key] : nullptr);
  }
  std::map<Group*, int64_t> reach;
  for (const CollectiveRecord& record : records.records) {
    Group* group = groups[record.group];
    if (group == nullptr || records.calls[record.call].p2p || record.sequence <= reach[group])
      continue;
    reach[group] = record.sequence;
    const int64_t arrival = ArrivalOf(record);
    if (arrival < window_.begin || (Full() && !group->meetings.contains(record.sequence))) continue;
    Meeting& meeting = group->meetings[record.sequence];
    count_ += meeting.arrivals++ == 0 ? 1 : 0;
    if (arrival > meeting.last_ns) meeting = {arrival, records.rank, meeting.arrivals};
  }
  for (const auto& [group, sequence] : reach) group->ranks_by_reach[sequence].Add(records.rank);
}

std::vector<Stay> Meetings::StaysOf(const RankCollectives& records) const {
  std::vector<const Group*> groups;
  groups.reserve(records.groups.size());
  for (const ProcessGroup& group : records.groups) {
    const auto key = KeyOf(group);
    groups.push_back(key && groups_.contains(*key) ? &groups_.at(*key) : nullptr);
  }
  std::vector<Stay> stays;
  for (uint32_t index = 0; index < records.records.size(); ++index) {
    Stay stay{index};
    Explain(records, groups[records.records[index].group], stay);
    if (stay.span.end < window_.begin || stay.span.begin >= window_.end) continue;
    if (stay.span.end > window_.end) stay.end = Stay::kUnfinished;
    stay.span = stay.span.Within(window_);
    stay.waiting_until = std::min(stay.waiting_until, stay.span.end);
    stay.held_until = std::min(stay.held_until, stay.waiting_until);
    stays.push_back(std::move(stay));
  }
  std::ranges::stable_sort(stays, {}, [](const Stay& stay) { return stay.span.begin; });
  return stays;
}

void Meetings::Explain(const RankCollectives& records, const Group* group, Stay& stay) const {
  const CollectiveRecord& record = records.records[stay.record];
  const Call& call = records.calls[record.call];
  const int64_t arrival = ArrivalOf(record);
  stay.span = {arrival, record.Finished() ? std::max(record.finished_ns, arrival) : INT64_MAX};
  if (record.finished_ns != 0) stay.end = Stay::kMeasured;
  // PyTorch notices the end of NCCL's work only every 100 ms.
  const bool exact =
      record.started_ns != 0 || !TraitsOf(records.groups[record.group]).host_runs_ahead;
  stay.waiting_until = exact || !record.Finished() ? stay.span.end : arrival;
  if (call.p2p) {
    // An irecv may stay open while the rank goes on with other things.
    if (!record.Finished() && stay.record + 1 < records.records.size() &&
        records.records.back().Finished())
      stay.waiting_until = arrival;
    if (call.peer >= 0 && call.peer < kRankLimit) {
      stay.held_by = {call.peer};
      stay.held_until = stay.waiting_until;
    }
    return;
  }
  if (group == nullptr) return;

  const auto found = group->meetings.find(record.sequence);
  const Meeting* meeting = found == group->meetings.end() ? nullptr : &found->second;
  const bool needs_all = NeedsEveryMember(call);
  if (meeting != nullptr && needs_all && record.Finished() && record.finished_ns == 0) {
    stay.end = Stay::kLastArrival;
    stay.span.end = std::max(arrival, meeting->last_ns);
  }
  if (meeting != nullptr && meeting->last_ns <= stay.span.end &&
      (meeting->arrivals > 1 || meeting->last != records.rank))
    stay.meeting = meeting;
  if (!record.Finished()) {
    const auto& reach = group->ranks_by_reach;
    for (auto behind = reach.begin(); behind != reach.lower_bound(record.sequence); ++behind)
      stay.held_by |= behind->second;
    stay.held_until = INT64_MAX;
  }
  if (!stay.held_by.empty()) {
    stay.meeting = nullptr;  // The last has yet to come.
  } else if (stay.meeting != nullptr && meeting->last != records.rank && needs_all) {
    stay.held_by = {meeting->last};
    stay.held_until = meeting->last_ns;
    stay.waiting_until = std::max(stay.waiting_until, meeting->last_ns);
  }
}

}  // namespace hangscope
