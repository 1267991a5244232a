#include "schemas/summary/rank_summary.h"

#include <algorithm>
#include <utility>

#include "schemas/summary/traits.h"

namespace hangscope {
namespace {

struct Held {
  int64_t sequence;
  uint32_t call;
  bool finished;
};

// `held` has the newest first.
Track TrackOf(std::vector<Held> held) {
  std::ranges::reverse(held);
  if (!std::ranges::is_sorted(held, {}, &Held::sequence))
    std::ranges::stable_sort(held, {}, &Held::sequence);
  Track track;
  for (auto next = held.begin(); next != held.end();) {
    // The first call of a coalesced batch stands for it.
    auto [sequence, call, finished] = *next;
    for (; next != held.end() && next->sequence == sequence; ++next) finished &= next->finished;
    auto& stretches = track.stretches;
    if (stretches.empty() || stretches.back().finished != finished ||
        stretches.back().Last() + 1 != sequence)
      stretches.push_back({sequence, finished});
    stretches.back().calls.push_back(call);
  }
  return track;
}

class Summariser {
 public:
  Summariser(const RankCollectives& rank, const Depth& depth)
      : rank_(rank), depth_(depth), groups_(rank.groups.size()), places_(rank.calls.size(), kNone) {
    for (const CollectiveRecord& record : rank.records) {
      GroupState& group = groups_[record.group];
      if (rank.calls[record.call].p2p) {
        group.has_transfers = true;
        continue;
      }
      group.newest = &record;
      if (record.Finished()) group.last_finished = &record;
      if (!record.Finished()) group.last_open = &record;
      if (group.first_open == nullptr) group.first_open = group.last_open;
    }
  }

  std::pair<Behaviour, RankSummary> Run() && {
    const auto& records = rank_.records;
    summary_ = {PositionOf(rank_), {0, rank_.usual_pause_ns, FreeTimeOf(rank_)}};
    summary_.channels = rank_.channels;
    behaviour_.stance = {
        .counters = rank_.counters,
        .wrapped = rank_.wrapped,
        .lost_pending = rank_.wrapped && !records.empty() && !records.front().Finished(),
        .unrecorded_transfers = rank_.unrecorded_transfers,
        .ends_unseen = rank_.ends_unseen,
        .setup = rank_.setup,
        .raising = rank_.raising};
    for (auto record = records.rbegin(); record != records.rend(); ++record) Add(*record);
    AddOpenRecords();
    AddGroups();
    return {std::move(behaviour_), std::move(summary_)};
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct GroupState {
    const CollectiveRecord* newest = nullptr;
    const CollectiveRecord* last_finished = nullptr;
    const CollectiveRecord* first_open = nullptr;
    const CollectiveRecord* last_open = nullptr;
    bool has_transfers = false;
    std::vector<Held> held;
  };

  uint32_t PlaceOf(uint32_t call) {
    if (places_[call] == kNone) {
      places_[call] = behaviour_.calls.size();
      behaviour_.calls.emplace_back(rank_.calls[call]).peer = kNoPeer;
    }
    return places_[call];
  }

  void Add(const CollectiveRecord& record) {
    const bool newest = &record == &rank_.records.back();
    if (!newest && record.Finished() && summary_.rhythm.earlier_ns == 0)
      summary_.rhythm.earlier_ns = record.entered_ns;
    if (newest || MayBeWaitedIn(record)) open_.push_back(&record);
    if (rank_.calls[record.call].p2p) return;
    GroupState& group = groups_[record.group];
    const bool recent = finished_ < depth_.collectives && behaviour_.calls.size() < depth_.calls;
    if (!recent && record.Finished() && &record != group.last_finished) return;
    finished_ += record.Finished() ? 1 : 0;
    group.held.push_back({record.sequence, PlaceOf(record.call), record.Finished()});
  }

  bool MayBeWaitedIn(const CollectiveRecord& record) const {
    if (rank_.calls[record.call].p2p) return !record.Finished();
    const GroupState& state = groups_[record.group];
    // The rest queue behind the first, unless that is only thought to be open.
    if (!record.Finished())
      return &record == state.first_open || &record == state.last_open || rank_.ends_unseen;
    const ProcessGroup& group = rank_.groups[record.group];
    if (group.unconfirmed) return record.finished_ns == 0 && open_.size() < depth_.calls;
    return &record == state.newest && TraitsOf(group).retires_on_timeout;
  }

  void AddOpenRecords() {
    // A rank's first wait is among its oldest unfinished records, or else among its newest.
    constexpr size_t kMostHabits = 8;
    size_t unfinished = 0;
    for (size_t newer = open_.size(); newer-- > 0;) {
      const CollectiveRecord& record = *open_[newer];
      const bool likely = (record.Finished() ? newer : unfinished++) < kMostHabits;
      behaviour_.stance.records.push_back(
          {record.group, PlaceOf(record.call), record.sequence, record.progress,
           rank_.groups[record.group].unconfirmed && record.finished_ns != 0,
           depth_.habits && likely ? HabitOf(rank_, record).verdict : Habit::kUnknown});
      summary_.marks.push_back({record.entered_ns, rank_.calls[record.call].peer});
    }
  }

  void AddGroups() {
    // The plugin sees every start. PyTorch's timing events do too, but its one note of them also
    // counts the group's transfers, and then says nothing of a collective.
    const bool by_plugin = std::ranges::any_of(rank_.records, &CollectiveRecord::started_ns);
    const bool timed =
        !rank_.ends_unseen && std::ranges::any_of(rank_.records, &CollectiveRecord::duration_ns);
    for (uint32_t index = 0; index < groups_.size(); ++index) {
      ProcessGroup kind = rank_.groups[index];
      summary_.groups.push_back({std::exchange(kind.name, {}), std::exchange(kind.members, {}),
                                 std::exchange(kind.positions, {})});
      const bool transfers = groups_[index].has_transfers;
      behaviour_.stance.groups.push_back(
          {std::move(kind), index, transfers, by_plugin || (timed && !transfers)});
      behaviour_.tracks.push_back(TrackOf(std::move(groups_[index].held)));
    }
  }

  const RankCollectives& rank_;
  const Depth depth_;
  std::vector<GroupState> groups_;
  std::vector<uint32_t> places_;               // of the rank's calls, in the behaviour's
  std::vector<const CollectiveRecord*> open_;  // the newest first
  uint32_t finished_ = 0;
  Behaviour behaviour_;
  RankSummary summary_;
};

}  // namespace

const Track::Stretch* Track::At(int64_t sequence) const {
  const auto found = std::ranges::lower_bound(stretches, sequence, {}, &Stretch::Last);
  return found != stretches.end() && found->first <= sequence ? &*found : nullptr;
}

Position PositionOf(const RankCollectives& records) {
  Position position{records.rank};
  for (const CollectiveRecord& record : records.records) {
    position.newest_ns = record.entered_ns;
    if (record.Finished()) continue;
    ++position.unfinished;
    if (position.waiting_since_ns == 0 && !records.calls[record.call].p2p)
      position.waiting_since_ns = record.entered_ns;
  }
  return position;
}

Depth DepthFor(Rank world_size) {
  const auto share = [&](Rank of_all, Rank least) {
    return static_cast<uint32_t>(std::clamp(of_all / std::max(world_size, 1), least, 2000));
  };
  return {share(16'000'000, 64), share(500'000, 16), true};
}

std::pair<Behaviour, RankSummary> Summarise(const RankCollectives& records, const Depth& depth) {
  return Summariser(records, depth).Run();
}

}  // namespace hangscope
