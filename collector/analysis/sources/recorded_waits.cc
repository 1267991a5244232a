// The waits that records show, and those of groups that are being made.
// Only entries seen in two looks count as waits, because ranks answer moments apart.
#include <algorithm>
#include <map>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

const GroupCounter* CounterOf(const Stance& stance, int32_t local_id) {
  const auto found = std::ranges::find(stance.counters, local_id, &GroupCounter::local_id);
  return found == stance.counters.end() ? nullptr : &*found;
}

// For a member with no record of a group that `holder` is stuck in. Only its counters can tell
// that it has finished, and they go by a number that members usually, not always, share. So they
// count only when they fit the holder's own.
bool CountersShowFinished(const Summary& summary, const Stance& member, const Stance& holder,
                          const Stance::Record& held) {
  const Stance::Group& group = holder.groups[held.group];
  const int32_t id = group.kind.local_id;
  const GroupCounter* theirs = CounterOf(member, id);
  const GroupCounter* holders = CounterOf(holder, id);
  const auto has_id = [&](const Stance::Group& one) { return one.kind.local_id == id; };
  if (theirs == nullptr || holders == nullptr || std::ranges::any_of(member.groups, has_id))
    return false;
  const bool counts_collectives = summary.tracks[group.track].At(holders->enqueued) != nullptr;
  return counts_collectives && theirs->completed >= held.sequence &&
         theirs->completed <= holders->enqueued;
}

// Whether a member has come at least as far as the call in which `waiter` makes a group.
bool HasBegun(const Setup& member, const Setup& waiter) {
  const auto turn = waiter.begun.find(waiter.group);
  const auto count = member.begun.find(waiter.group);
  return turn != waiter.begun.end() && count != member.begun.end() && count->second >= turn->second;
}

// The transfers of PyTorch's batch share their number and one kernel.
bool InOneBatch(const Entry& one, const Entry& other) {
  return one.index == other.index ||
         (one.group == other.group && one.Sequence() == other.Sequence() && one.call->p2p &&
          other.call->p2p && one.group->group.size == 0);
}

bool MayBeInOneBatch(const Traits& traits, const Entry& first, const Entry& later) {
  constexpr int64_t kLongestBatchNs = 10'000'000;
  return traits.hides_batches && later.entered_ns - first.entered_ns < kLongestBatchNs;
}

class WaitFinder {
 public:
  explicit WaitFinder(Facts& facts) : facts_(facts) {}

  void Run() {
    const RankSet still =
        facts_.Present(world_) - facts_.moving - (facts_.live ? RankSet() : facts_.stale);
    for (const Rank rank : still.ToVector()) {
      AddRecords(rank);
      if (!AddSetup(rank)) AddJoining(rank);
    }
    AddTeardowns(still);
    for (size_t index = 0; index < waits_.all.size(); ++index) Complete(index);
    LookThroughBatches();
  }

 private:
  using Key = std::tuple<const GroupSummary*, int64_t, Rank, Rank>;
  static constexpr int64_t kTransfer = -1;

  bool SomeoneFinished(const Entry& entry) {
    const auto [known, added] = someone_finished_.try_emplace({entry.group, entry.Sequence()});
    if (added) known->second = !summary_.RowOf(*entry.group, entry.Sequence()).finished.empty();
    return known->second;
  }

  // Whatever is reported, nobody has finished an all_reduce that a member has not entered.
  bool FalselyFinished(const Entry& entry) {
    const GroupSummary& table = *entry.group;
    const bool retires = facts_.TraitsOf(table).retires_on_timeout && (errors_ || !facts_.live);
    if (!retires && !(table.group.unconfirmed && table.active)) return false;
    const auto [known, added] = falsely_finished_.try_emplace({&table, entry.Sequence()});
    if (!added) return known->second;
    const CollectiveRow row = summary_.RowOf(table, entry.Sequence());
    const bool timed_out = retires && row.sequence == summary_.Reach(table) &&
                           (!row.missing.empty() || (Overlap(row.unknown, facts_.unheard) &&
                                                     (errors_ || EndedThere(table, row))));
    const bool unconfirmed =
        table.group.unconfirmed && !table.group.misnumbered && !row.missing.empty();
    return known->second = (timed_out || unconfirmed) && !row.calls.empty() &&
                           NeedsEveryMember(*row.calls.front().call);
  }

  // Some are still in it, and none of the others has made another call.
  bool EndedThere(const GroupSummary& table, const CollectiveRow& row) const {
    return row.entered != row.finished &&
           row.finished == facts_.Where(row.finished, [&](const RankFacts& its) {
             const std::vector<Entry> entries = facts_.EntriesOf(its);
             return !entries.empty() && entries.back().group == &table &&
                    entries.back().Sequence() == row.sequence && !entries.back().call->p2p;
           });
  }

  void AddRecords(Rank rank) {
    const RankFacts& its = facts_[rank];
    const std::vector<Entry> entries = facts_.EntriesOf(its);
    const Entry* first = nullptr;
    groups_seen_.clear();
    for (const Entry& entry : entries) {
      const bool p2p = entry.call->p2p;
      const Traits& traits = facts_.TraitsOf(*entry.group);
      const bool open =
          !entry.Finished() || (!p2p && !entry.record->given_up && FalselyFinished(entry));
      if (!open || entry.entered_ns > its.settled_ns) continue;
      if (its.stance->ends_unseen && !p2p && SomeoneFinished(entry)) continue;
      if (p2p && traits.keeps_handles && PostedAhead(rank, entries, entry)) continue;
      const auto index = p2p ? TransferWait(rank, entry) : CollectiveWait(rank, entry);
      if (!index || waits_.all[*index].waiters.Contains(rank)) continue;
      // A kernel that has begun is not held up by those before it.
      if (first == nullptr) first = &entry;
      if (p2p && traits.host_runs_ahead &&
          (InOneBatch(*first, entry) || MayBeInOneBatch(traits, *first, entry)))
        first_batches_.emplace_back(rank, *index);
      if (entry.record->progress != Progress::kStarted) {
        Wait& wait = waits_.all[*index];
        wait.may_be_queued |= facts_.live && traits.host_runs_ahead;
        if (!InOneBatch(*first, entry) || (p2p && its.stance->lost_pending)) wait.queued.Add(rank);
      }
      Join(rank, *index, its.AgeOf(entry.entered_ns));
    }
    if (first != nullptr) waits_.first_entry[rank] = first->index;
  }

  // An irecv may stay open for the whole job, while the rank goes on with other things.
  bool PostedAhead(Rank rank, const std::vector<Entry>& entries, const Entry& transfer) const {
    // Gloo fails a wait whose peer is gone.
    if (facts_.exited.Contains(transfer.peer) || facts_.elsewhere.Contains(rank)) return true;
    return std::any_of(&transfer, std::to_address(entries.end()),
                       [](const Entry& later) { return !later.Finished() && !later.call->p2p; });
  }

  std::optional<size_t> CollectiveWait(Rank rank, const Entry& entry) {
    const GroupSummary* table = entry.group;
    // Only a rank's first unfinished collective of a group matters: the rest queue behind it.
    if (std::ranges::count(groups_seen_, table) > 0) return std::nullopt;
    groups_seen_.push_back(table);
    const int64_t position = table->group.misnumbered ? 0 : entry.Sequence();
    const auto [known, added] = indices_.try_emplace({table, position, 0, 0}, waits_.all.size());
    if (!added) return known->second;

    Wait wait{Wait::kCollective, table, entry.call, entry.Sequence()};
    wait.opaque = !table->members_known;
    wait.may_be_over = !facts_.live && facts_.TraitsOf(*table).retires_late;
    if (table->group.misnumbered) {
      wait.missing = table->group.members;  // Less the waiters, once they are known.
    } else {
      const CollectiveRow row = summary_.RowOf(*table, entry.Sequence());
      const RankSet counted = facts_.Where(row.unknown, [&](const RankFacts& member) {
        return member.stance != nullptr &&
               CountersShowFinished(summary_, *member.stance, *facts_[rank].stance, *entry.record);
      });
      wait.missing = (row.missing | row.unknown) - counted;
      if (!table->group.unconfirmed) {
        if (!FalselyFinished(entry)) wait.finished = row.finished | counted;
        wait.peers_went_on = summary_.AnyFinishedAfter(*table, entry.Sequence());
      }
      // One that holds an earlier collective of this group is queued behind that.
      behind_[waits_.all.size()] = row.entered - row.finished;
    }
    return AddWait(std::move(wait), 0, facts_);
  }

  std::optional<size_t> TransferWait(Rank rank, const Entry& entry) {
    const GroupSummary* table = entry.group;
    const Rank peer = entry.peer;
    const bool sending = entry.call->operation == "send";
    const bool peer_known = world_.Contains(peer);
    // Gloo's handle stays open until it is waited for, however long ago the data arrived.
    if (facts_.TraitsOf(*table).keeps_handles && Matched(rank, entry)) return std::nullopt;
    if (peer_known && peer == rank) return std::nullopt;
    // NCCL ends a kernel's transfers together, so this one may only be waiting with the others.
    if (peer_known && table->group.size > 0 &&
        Total(peer, rank, !sending, *table) >= entry.Sequence())
      return std::nullopt;
    const Key key{table, kTransfer, sending ? rank : peer, sending ? peer : rank};
    const auto [known, added] = indices_.try_emplace(key, waits_.all.size());
    if (!added) return known->second;

    Wait wait{Wait::kTransfer,  table,           entry.call, entry.Sequence(),
              std::get<2>(key), std::get<3>(key)};
    // Under blocking waits the last call is only presumed to be the one that is waited for. If its
    // peer has posted the other half, the wait is for a GPU, or for an earlier call.
    const bool presumed = table->group.unconfirmed && table->group.size == 0;
    wait.opaque = !peer_known || (presumed && Matched(rank, entry));
    if (!wait.opaque) wait.missing = {peer};
    return AddWait(std::move(wait), 0, facts_);
  }

  int64_t Total(Rank of, Rank peer, bool sent, const GroupSummary& table) const {
    const auto channels = summary_.channels.find(of);
    if (channels == summary_.channels.end() || facts_[of].row == nullptr) return 0;
    for (const Channel& channel : channels->second) {
      if (summary_.GroupOf(*facts_[of].row, channel.group) == &table && channel.peer == peer)
        return sent ? channel.sent : channel.received;
    }
    return 0;
  }

  // Whether the other end has posted its half of all that this rank has, by their totals.
  bool Matched(Rank rank, const Entry& entry) const {
    const bool sending = entry.call->operation == "send";
    const auto total = [&](Rank of, Rank peer, bool sent) {
      return Total(of, peer, sent, *entry.group);
    };
    const Rank peer = entry.peer;
    const int64_t mine = total(rank, peer, sending);
    if (mine == 0 || entry.Finished()) return false;
    if (peer != kNoPeer) {
      // A recv from any source may have taken it.
      return world_.Contains(peer) &&
             total(peer, rank, !sending) + (sending ? total(peer, kNoPeer, false) : 0) >= mine;
    }
    int64_t unclaimed = 0;
    for (const Rank member : (entry.group->group.members & world_).ToVector()) {
      unclaimed += total(member, rank, true) - total(rank, member, false);
    }
    return unclaimed >= mine;
  }

  // NCCL's teardown waits for the group's other members on the host. One that has come to it while
  // they still wait for its next call is the cause of that, and so waits only for the rest.
  void AddTeardowns(const RankSet& still) {
    const RankSet leaving = facts_.Where(still, [&](const RankFacts& its) {
      return its.stance != nullptr && its.stance->setup.call == Setup::kDestroy &&
             !facts_.raised.contains(its.row->rank) && its.placed != nullptr;
    });
    if (leaving.empty() || !facts_.UsesGpus()) return;
    std::map<std::string_view, RankSet> free_by_host;
    for (const Rank rank : (facts_.joined - facts_.exited).ToVector()) {
      const RankFacts& its = facts_[rank];
      if (its.placed != nullptr && !its.placed->info.ending && !waits_.of_rank.Any(rank) &&
          (its.stance == nullptr || its.stance->setup.call != Setup::kDestroy))
        free_by_host[its.placed->host].Add(rank);
    }
    for (const Rank rank : leaving.ToVector()) {
      const Setup& setup = facts_[rank].stance->setup;
      const RankSet missing = free_by_host[facts_[rank].placed->host] & setup.needs;
      if (missing.empty()) continue;
      const auto [entry, added] =
          joins_.try_emplace({setup.call, setup.group, missing}, waits_.all.size());
      if (added)
        AddWait({.type = Wait::kSetup, .setup = &setup, .missing = missing}, missing.First(),
                facts_);
      Join(rank, entry->second, facts_[rank].still_seconds);
    }
  }

  // Returns whether it is in such a wait.
  bool AddSetup(Rank rank) {
    const RankFacts& its = facts_[rank];
    if (its.stance == nullptr) return false;
    const Setup& setup = its.stance->setup;
    if (setup.call == Setup::kNone || setup.call == Setup::kDestroy) return false;
    const auto [entry, added] =
        joins_.try_emplace({setup.call, setup.group, setup.needs}, waits_.all.size());
    if (added) {
      const bool first_use = setup.call == Setup::kFirstUse;
      const RankSet past = facts_.Where(setup.needs, [&](const RankFacts& member) {
        return !first_use && member.stance != nullptr && HasBegun(member.stance->setup, setup);
      });
      const auto turn = setup.begun.find(setup.group);
      AddWait({.type = Wait::kSetup,
               .setup = &setup,
               .missing = setup.needs - past,
               .opaque = setup.needs.empty()},
              turn == setup.begun.end() ? 0 : turn->second, facts_);
    }
    Join(rank, entry->second, its.still_seconds);
    return true;
  }

  void AddJoining(Rank rank) {
    const RankFacts& its = facts_[rank];
    if (its.stack == nullptr) return;
    const auto [known, is_new] = scenes_.try_emplace(its.stack);
    if (is_new) known->second = {InInitProcessGroup(*its.stack), InCommunication(*its.stack)};
    const auto [initialising, communicating] = known->second;
    // Up to its first collective, NCCL lets a rank go on without the others.
    const bool ahead = communicating && !unjoined_.empty() && !waits_.of_rank.Any(rank) &&
                       facts_.joined.Contains(rank);
    if (!initialising && !ahead) return;
    const RankSet& among = initialising && facts_.joined.Contains(rank) ? world_ : unjoined_;
    const RankSet members = facts_.HasSeveralWorlds() ? among & facts_.WorldsOf({rank}) : among;
    if (!initialising && members.empty()) return;
    const auto [entry, added] = joins_.try_emplace({Setup::kNone, "", members}, waits_.all.size());
    if (added) AddWait({.type = Wait::kInit, .missing = members}, 0, facts_);
    Join(rank, entry->second, its.still_seconds);
  }

  void Join(Rank rank, size_t index, double seconds) {
    Wait& wait = waits_.all[index];
    wait.waiters.Add(rank);
    wait.seconds = std::max(wait.seconds, seconds);
    waits_.of_rank.Add(rank, index);
  }

  void Complete(size_t index) {
    Wait& wait = waits_.all[index];
    wait.missing = (wait.missing - wait.waiters) & world_;
    if (behind_.contains(index)) wait.queued |= (behind_[index] - wait.waiters) & world_;
    if (!wait.missing.empty()) wait.queued = {};
    // Nobody finishes a collective that a member's GPU has yet to reach.
    if (!wait.finished.empty() && NeedsEveryMember(*wait.call)) wait.may_be_queued = false;
    if (wait.missing.empty())
      wait.odd = wait.finished.empty() ? NotBegunOnDevice(wait) : wait.waiters;
    // One that has yet to join has no way to wait for another.
    if (wait.Joins()) {
      const RankSet seen = facts_.Where(wait.missing & unjoined_, [](const RankFacts& its) {
        return its.stack != nullptr && !InDeviceWait(*its.stack);
      });
      facts_.communicating.no |= seen - facts_.communicating.yes - facts_.on_gpu;
    }
  }

  // A batch stays pending as a whole. So where both ends of a transfer are held by another of their
  // batch, it is over for one of them, and the other waits for that one's next.
  void LookThroughBatches() {
    RankSet held;
    for (const auto& [rank, index] : first_batches_) {
      if (!waits_.all[index].missing.empty()) held.Add(rank);
    }
    for (const auto& [rank, index] : first_batches_) {
      Wait& wait = waits_.all[index];
      if (wait.missing.empty() && Within(wait.waiters, held)) wait.queued = wait.waiters;
    }
  }

  // Those whose GPU has not begun the collective, where their peers' have.
  RankSet NotBegunOnDevice(const Wait& wait) const {
    const auto having = [&](Progress progress) {
      return facts_.Where(wait.waiters, [&](const RankFacts& its) {
        const Entry first = *facts_.FirstEntryOf(its.row->rank);
        return first.group == wait.group && first.record->progress == progress &&
               (progress == Progress::kStarted ||
                its.stance->groups[first.record->group].sees_starts);
      });
    };
    if (wait.type != Wait::kCollective || having(Progress::kStarted).empty()) return {};
    return having(Progress::kEntered);
  }

  Facts& facts_;
  const RankSet& world_ = facts_.all_ranks;
  const RankSet unjoined_ = world_ - facts_.joined;
  const Summary& summary_ = *facts_.summary;
  const bool errors_ = std::ranges::any_of(
      facts_.failures, [](const Failure& failure) { return failure.own != failure.failed; });
  Waits& waits_ = facts_.waits;
  std::map<Key, size_t> indices_;
  std::map<std::tuple<Setup::Call, std::string, RankSet>, size_t> joins_;
  std::map<size_t, RankSet> behind_;
  std::vector<std::pair<Rank, size_t>> first_batches_;
  std::vector<const GroupSummary*> groups_seen_;  // of the rank at hand
  std::map<const Stack*, std::pair<bool, bool>> scenes_;
  std::map<std::pair<const GroupSummary*, int64_t>, bool> someone_finished_;
  std::map<std::pair<const GroupSummary*, int64_t>, bool> falsely_finished_;
};

}  // namespace

void AddRecordedWaits(Facts& facts) {
  WaitFinder(facts).Run();
}

}  // namespace hangscope
