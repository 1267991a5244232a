#include "schemas/summary/merger.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

template <typename Item>
uint32_t NumberOf(Item item, std::map<Item, uint32_t>& numbers, std::vector<Item>& table) {
  const auto [known, added] = numbers.try_emplace(item, table.size());
  if (added) table.push_back(std::move(item));
  return known->second;
}

// Ranks must come in ascending order, which keeps adding to rank sets cheap.
void AddToPart(Rank rank, uint32_t track, std::vector<GroupSummary::Part>& parts) {
  // Where every rank has sizes of its own, as in all_to_all, a longer search would be quadratic.
  constexpr ptrdiff_t kSearched = 16;
  const auto found = std::ranges::find(parts.end() - std::min(std::ssize(parts), kSearched),
                                       parts.end(), track, &GroupSummary::Part::track);
  (found == parts.end() ? parts.emplace_back(GroupSummary::Part{track}) : *found).ranks.Add(rank);
}

bool HasActiveRow(const Summary& summary, const GroupSummary& group) {
  const int64_t reach = summary.Reach(group);
  size_t held = 0;
  for (const auto& [track, ranks] : group.parts) {
    const auto& stretches = summary.tracks[track].stretches;
    if (stretches.back().Last() < reach ||
        !std::ranges::all_of(stretches, &Track::Stretch::finished))
      return true;
    held += ranks.size();
  }
  return held > 0 && held < group.group.members.size() && summary.RowOf(group, reach).Active();
}

}  // namespace

SummaryMerger::SummaryMerger(size_t expected_ranks) {
  summary_.positions.reserve(expected_ranks);
  summary_.rows.reserve(expected_ranks);
  groups_.reserve(expected_ranks / 2);
}

uint32_t SummaryMerger::Add(Behaviour behaviour) {
  std::vector<uint32_t> calls;
  calls.reserve(behaviour.calls.size());
  for (Call& call : behaviour.calls)
    calls.push_back(NumberOf(std::move(call), calls_, summary_.calls));
  std::vector<uint32_t> tracks;
  for (Track& track : behaviour.tracks) {
    for (Track::Stretch& stretch : track.stretches) {
      for (uint32_t& call : stretch.calls) call = calls[call];
    }
    tracks.push_back(NumberOf(std::move(track), tracks_, summary_.tracks));
  }
  Stance& stance = summary_.stances.emplace_back(std::move(behaviour.stance));
  for (Stance::Group& group : stance.groups) group.track = tracks[group.track];
  for (Stance::Record& record : stance.records) record.call = calls[record.call];
  return summary_.stances.size() - 1;
}

void SummaryMerger::Add(uint32_t stance, RankSummary rank, int64_t taken_ns) {
  const Stance& its = summary_.stances[stance];
  if (rank.groups.size() != its.groups.size() || rank.marks.size() != its.records.size())
    throw Error("malformed message: a summary does not fit its behaviour");
  const Rank number = rank.position.rank;
  summary_.positions.push_back(rank.position);
  summary_.rows.push_back({number, stance, static_cast<uint32_t>(summary_.memberships.size()),
                           static_cast<uint32_t>(summary_.marks.size()), taken_ns, rank.rhythm});
  for (size_t i = 0; i < its.groups.size(); ++i)
    summary_.memberships.push_back(
        GroupNumber(number, its.groups[i].kind, std::move(rank.groups[i])));
  summary_.marks.insert(summary_.marks.end(), rank.marks.begin(), rank.marks.end());
  if (!rank.channels.empty()) summary_.channels[number] = std::move(rank.channels);
}

// The parts of a split can share a name, and a group without one is the rank's own.
uint32_t SummaryMerger::GroupNumber(Rank rank, const ProcessGroup& kind, GroupName name) {
  if (kind.size != 0) communicators_.Add(rank, name.name, kind, name.positions);
  const Rank first = name.name.empty() ? rank : name.members.empty() ? 0 : name.members.First();
  const uint64_t key = std::hash<std::string>()(name.name) + first;
  for (auto [known, end] = groups_.equal_range(key); known != end; ++known) {
    ProcessGroup& group = summary_.groups[known->second].group;
    if (group.name != name.name || group.backend != kind.backend || group.members != name.members)
      continue;
    group.misnumbered |= kind.misnumbered;
    group.unconfirmed |= kind.unconfirmed;
    return known->second;
  }
  ProcessGroup& group = summary_.groups.emplace_back(GroupSummary{kind}).group;
  group.name = std::move(name.name);
  group.members = std::move(name.members);
  return groups_.emplace(key, summary_.groups.size() - 1)->second;
}

Communicators SummaryMerger::ResolveCommunicators(const RankSet& world) {
  if (communicators_.Empty()) return {};
  communicators_.Conclude(world);
  for (GroupSummary& group : summary_.groups) communicators_.Resolve(group.group);
  for (const Summary::Row& row : summary_.rows) {
    const auto resolve = [&](uint32_t group, Rank& peer) {
      peer = communicators_.RankAt(summary_.GroupOf(row, group)->group, peer);
    };
    const Stance& stance = summary_.stances[row.stance];
    for (size_t i = 0; i < stance.records.size(); ++i)
      resolve(stance.records[i].group, summary_.marks[row.first_mark + i].peer);
    if (!summary_.channels.contains(row.rank)) continue;
    for (Channel& channel : summary_.channels[row.rank]) resolve(channel.group, channel.peer);
  }
  for (uint32_t& index : summary_.memberships) {
    if (summary_.groups[index].group.duplicate) index = Summary::kNoGroup;
  }
  return std::move(communicators_);
}

void SummaryMerger::AddParts() {
  for (GroupSummary& group : summary_.groups) group.members_known = !group.group.members.empty();
  for (const Summary::Row& row : summary_.rows) {
    const Stance& stance = summary_.stances[row.stance];
    if (!stance.wrapped) summary_.complete.Add(row.rank);
    const uint32_t* const indices = summary_.memberships.data() + row.first_group;
    for (size_t i = 0; i < stance.groups.size(); ++i) {
      if (indices[i] == Summary::kNoGroup) continue;
      GroupSummary& group = summary_.groups[indices[i]];
      if (!group.group.members.Contains(row.rank)) group.group.members.Add(row.rank);
      group.has_transfers |= stance.groups[i].has_transfers;
      if (!summary_.tracks[stance.groups[i].track].stretches.empty())
        AddToPart(row.rank, stance.groups[i].track, group.parts);
    }
    for (const Stance::Record& record : stance.records) {
      if (!record.Finished() && indices[record.group] != Summary::kNoGroup)
        summary_.groups[indices[record.group]].active = true;
    }
  }
  for (GroupSummary& group : summary_.groups)
    group.active = group.active || HasActiveRow(summary_, group);
}

void SummaryMerger::SortGroups() {
  std::vector<GroupSummary>& groups = summary_.groups;
  std::vector<bool> used(groups.size());
  for (const uint32_t index : summary_.memberships) {
    if (index != Summary::kNoGroup) used[index] = true;
  }
  std::vector<uint32_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  // Names are mostly numbers, so shorter ones go first.
  std::ranges::stable_sort(order, {}, [&](uint32_t index) {
    const ProcessGroup& group = groups[index].group;
    return std::make_tuple(!used[index], !groups[index].active, group.name.size(),
                           std::cref(group.name), std::cref(group.backend),
                           std::cref(group.members));
  });
  std::vector<uint32_t> places(groups.size());
  for (uint32_t place = 0; place < order.size(); ++place) places[order[place]] = place;
  for (uint32_t& index : summary_.memberships) {
    if (index != Summary::kNoGroup) index = places[index];
  }
  // In place, since a large job's groups are much of the collector's memory.
  for (uint32_t index = 0; index < places.size(); ++index) {
    while (places[index] != index) {
      std::swap(groups[index], groups[places[index]]);
      std::swap(places[index], places[places[index]]);
    }
  }
  groups.resize(std::ranges::count(used, true));
}

Summary SummaryMerger::Finish() && {
  groups_ = {};
  std::ranges::stable_sort(summary_.rows, {}, &Summary::Row::rank);
  AddParts();
  SortGroups();
  return std::move(summary_);
}

Summary Summarise(std::span<const RankCollectives> ranks) {
  std::vector<const RankCollectives*> ascending;
  for (const RankCollectives& rank : ranks) ascending.push_back(&rank);
  std::ranges::sort(ascending, {}, &RankCollectives::rank);
  SummaryMerger merger(ranks.size());
  for (const RankCollectives* rank : ascending) {
    auto [behaviour, summary] = Summarise(*rank, {});
    merger.Add(merger.Add(std::move(behaviour)), std::move(summary), rank->taken_ns);
  }
  return std::move(merger).Finish();
}

}  // namespace hangscope
