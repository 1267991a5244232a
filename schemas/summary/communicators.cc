#include "schemas/summary/communicators.h"

#include <algorithm>

namespace hangscope {

Rank Communicators::Communicator::At(int32_t position) const {
  const auto found = ranks.find(position);
  if (found != ranks.end()) return found->second;
  return in_world_order && members.Contains(position) ? position : kNoPeer;
}

void Communicators::Add(const RankCollectives& records) {
  for (const ProcessGroup& group : records.groups) {
    if (group.size != 0) Add(records.rank, group.name, group, group.positions);
  }
}

void Communicators::Add(Rank rank, const std::string& name, const ProcessGroup& kind,
                        const std::vector<int32_t>& positions) {
  Communicator& communicator = communicators_[name];
  communicator.size = kind.size;
  communicator.duplicate |= kind.duplicate;
  for (const int32_t position : positions)
    communicator.duplicate |= !communicator.ranks.emplace(position, rank).second;
}

void Communicators::Conclude(const RankSet& world) {
  for (auto& [name, communicator] : communicators_) {
    std::vector<Rank> ranks;
    ranks.reserve(communicator.ranks.size());
    bool in_order = true;
    for (const auto& [position, rank] : communicator.ranks) {
      ranks.push_back(rank);
      in_order &= position == rank;
    }
    const RankSet seen = RankSet::Of(ranks);
    if (std::ssize(ranks) == communicator.size) {
      communicator.members = seen.Shared();
    } else if (std::ssize(world) == communicator.size && seen.size() == ranks.size()) {
      communicator.members = world;
      // Of several ranks that did not answer, any could have any of the places left.
      communicator.in_world_order = in_order && ranks.size() + 1 == world.size();
    }
  }
}

const Communicators::Communicator* Communicators::Find(const ProcessGroup& group) const {
  const auto found = group.size == 0 ? communicators_.end() : communicators_.find(group.name);
  return found == communicators_.end() ? nullptr : &found->second;
}

void Communicators::Resolve(ProcessGroup& group) const {
  const Communicator* communicator = Find(group);
  if (communicator == nullptr) return;
  group.members = communicator->members;
  group.duplicate = communicator->duplicate;
}

Rank Communicators::RankAt(const ProcessGroup& group, int32_t peer) const {
  const Communicator* communicator = Find(group);
  return communicator == nullptr ? peer : communicator->At(peer);
}

void Communicators::Resolve(RankCollectives& records) const {
  if (communicators_.empty()) return;
  for (ProcessGroup& group : records.groups) Resolve(group);
  // Two communicators can share a call whose peer is a different rank in each.
  std::map<std::pair<uint32_t, Rank>, uint32_t> resolved;
  for (CollectiveRecord& record : records.records) {
    if (!records.calls[record.call].p2p) continue;
    const Rank peer = RankAt(records.groups[record.group], records.calls[record.call].peer);
    if (peer == records.calls[record.call].peer) continue;
    const auto [index, added] = resolved.try_emplace({record.call, peer}, records.calls.size());
    if (added) records.calls.emplace_back(Call(records.calls[record.call])).peer = peer;
    record.call = index->second;
  }
  for (Channel& channel : records.channels)
    channel.peer = RankAt(records.groups[channel.group], channel.peer);
}

void Communicators::Apply(std::vector<RankCollectives>& ranks) const {
  for (RankCollectives& records : ranks) {
    DropDuplicates(records);
    Resolve(records);
  }
}

void Communicators::DropDuplicates(RankCollectives& records) const {
  if (communicators_.empty()) return;
  constexpr uint32_t kDropped = UINT32_MAX;
  std::vector<ProcessGroup> kept;
  std::vector<uint32_t> places;
  for (ProcessGroup& group : records.groups) {
    const Communicator* communicator = Find(group);
    const bool drop = communicator != nullptr && communicator->duplicate;
    places.push_back(drop ? kDropped : kept.size());
    if (!drop) kept.push_back(std::move(group));
  }
  records.groups = std::move(kept);
  const auto renumber = [&](auto& items) {
    for (auto& item : items) item.group = places[item.group];
    std::erase_if(items, [](const auto& item) { return item.group == kDropped; });
  };
  renumber(records.records);
  renumber(records.channels);
}

}  // namespace hangscope
