#include "schemas/summary/summary.h"

#include <algorithm>
#include <set>

#include "schemas/summary/operations.h"

namespace hangscope {

const GroupSummary* Summary::GroupOf(const Row& row, const ProcessGroup& group) const {
  for (uint32_t index = 0; index < stances[row.stance].groups.size(); ++index) {
    const GroupSummary* summary = GroupOf(row, index);
    if (summary != nullptr && SameGroup(summary->group, group)) return summary;
  }
  return nullptr;
}

Entry Summary::EntryOf(const Row& row, uint32_t index) const {
  const Stance::Record& record = stances[row.stance].records[index];
  const auto [entered_ns, peer] = marks[row.first_mark + index];
  return {index, &record, &calls[record.call], GroupOf(row, record.group), entered_ns, peer};
}

std::vector<Entry> Summary::EntriesOf(const Row& row) const {
  std::vector<Entry> entries;
  const size_t count = stances[row.stance].records.size();
  entries.reserve(count);
  for (uint32_t index = 0; index < count; ++index) {
    if (const Entry entry = EntryOf(row, index); entry.group != nullptr) entries.push_back(entry);
  }
  return entries;
}

std::map<int64_t, bool> Summary::SequencesOf(const GroupSummary& group) const {
  std::map<int64_t, std::pair<uint32_t, bool>> first_calls;
  std::set<uint32_t> seen;
  for (const GroupSummary::Part& part : group.parts) {
    if (!seen.insert(part.track).second) continue;
    // Members run through the same positions, so the next one rarely needs a search.
    auto next = first_calls.begin();
    for (const Track::Stretch& stretch : tracks[part.track].stretches) {
      int64_t sequence = stretch.first;
      for (const uint32_t call : stretch.calls) {
        next = first_calls.try_emplace(next, sequence++, call, false);
        next->second.second |= next->second.first != call;
        ++next;
      }
    }
  }
  std::map<int64_t, bool> sequences;
  for (const auto& [sequence, first] : first_calls)
    sequences.emplace_hint(sequences.end(), sequence, first.second);
  return sequences;
}

int64_t Summary::Reach(const GroupSummary& group) const {
  int64_t reach = INT64_MIN;
  for (const GroupSummary::Part& part : group.parts)
    reach = std::max(reach, tracks[part.track].stretches.back().Last());
  return reach;
}

bool Summary::AnyFinishedAfter(const GroupSummary& group, int64_t sequence) const {
  return std::ranges::any_of(group.parts, [&](const GroupSummary::Part& part) {
    return std::ranges::any_of(tracks[part.track].stretches, [&](const Track::Stretch& stretch) {
      return stretch.finished && stretch.Last() > sequence;
    });
  });
}

CollectiveRow Summary::RowOf(const GroupSummary& group, int64_t sequence) const {
  CollectiveRow row{sequence};
  RankSet behind;
  std::map<uint32_t, RankSet> by_call;
  for (const auto& [index, ranks] : group.parts) {
    const Track& track = tracks[index];
    if (track.stretches.back().Last() < sequence) {
      behind |= ranks;
      continue;
    }
    row.entered |= ranks;
    const Track::Stretch* stretch = track.At(sequence);
    if (stretch == nullptr || stretch->finished) row.finished |= ranks;
    if (stretch != nullptr) by_call[stretch->calls[sequence - stretch->first]] |= ranks;
  }
  const RankSet rest = group.group.members - row.entered;
  row.unknown = rest - behind - complete;
  row.missing = rest - row.unknown;
  for (auto& [call, ranks] : by_call) row.calls.push_back({&calls[call], std::move(ranks)});
  std::ranges::sort(row.calls, {}, [](const CallVariant& variant) {
    return std::pair(-std::ssize(variant.ranks), variant.ranks.First());
  });
  return row;
}

}  // namespace hangscope
