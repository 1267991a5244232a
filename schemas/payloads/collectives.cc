#include "schemas/payloads/collectives.h"

#include <algorithm>
#include <optional>

namespace hangscope {

uint32_t GroupIndex(const ProcessGroup& group, RankCollectives& into) {
  const size_t index =
      std::ranges::find_if(into.groups,
                           [&](const ProcessGroup& other) {
                             return other.name == group.name && other.backend == group.backend;
                           }) -
      into.groups.begin();
  if (index == into.groups.size()) into.groups.push_back(group);
  return index;
}

uint32_t CallIndex(const Call& call, RankCollectives& into) {
  const size_t index = std::ranges::find(into.calls, call) - into.calls.begin();
  if (index == into.calls.size()) into.calls.push_back(call);
  return index;
}

void ShiftPeers(RankCollectives& collectives, Rank offset) {
  if (offset == 0) return;
  const auto shift = [&](Rank& peer) { peer += peer == kNoPeer ? 0 : offset; };
  for (ProcessGroup& group : collectives.groups) group.members = group.members.Shifted(offset);
  for (Call& call : collectives.calls) shift(call.peer);
  for (Channel& channel : collectives.channels) shift(channel.peer);
}

int64_t UsualPause(const RankCollectives& collectives) {
  int64_t longest = 0;
  int64_t second = 0;
  for (size_t i = 1; i < collectives.records.size(); ++i) {
    const int64_t gap = collectives.records[i].entered_ns - collectives.records[i - 1].entered_ns;
    second = std::max(second, std::min(gap, longest));
    longest = std::max(longest, gap);
  }
  return second;
}

void KeepRecentRecords(RankCollectives& collectives, size_t count) {
  std::vector<CollectiveRecord> kept;
  std::vector<bool> has_last_finished(collectives.groups.size());
  for (auto record = collectives.records.rbegin(); record != collectives.records.rend(); ++record) {
    const bool last_finished = record->Finished() && !collectives.calls[record->call].p2p &&
                               !has_last_finished[record->group];
    if (last_finished) has_last_finished[record->group] = true;
    if (kept.size() < count || last_finished || !record->Finished()) kept.push_back(*record);
  }
  collectives.records = {kept.rbegin(), kept.rend()};

  std::vector<Call> used;
  std::vector<std::optional<uint32_t>> places(collectives.calls.size());
  for (CollectiveRecord& record : collectives.records) {
    std::optional<uint32_t>& place = places[record.call];
    if (!place) {
      place = used.size();
      used.push_back(std::move(collectives.calls[record.call]));
    }
    record.call = *place;
  }
  collectives.calls = std::move(used);
}

}  // namespace hangscope
