// The waits that records show, and those of groups that are being made.
#include <algorithm>
#include <map>
#include <set>

#include "collector/analysis/sources/frames.h"
#include "collector/analysis/sources/sources.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

const GroupCounter* CounterOf(const RankCollectives& records, int32_t local_id) {
  const auto found = std::ranges::find(records.counters, local_id, &GroupCounter::local_id);
  return found == records.counters.end() ? nullptr : &*found;
}

// For a member with no record of a group that `holder` is stuck in. Only its counters can tell
// that it has finished, and they go by a number that members usually, not always, share. So they
// count only when they fit the holder's own.
bool CountersShowFinished(const RankCollectives& member, const RankCollectives& holder,
                          const CollectiveRecord& held) {
  const int32_t id = holder.groups[held.group].local_id;
  const GroupCounter* theirs = CounterOf(member, id);
  const GroupCounter* holders = CounterOf(holder, id);
  if (theirs == nullptr || holders == nullptr) return false;
  if (std::ranges::count(member.groups, id, &ProcessGroup::local_id) > 0) return false;
  const bool counts_collectives =
      std::ranges::any_of(holder.records, [&](const CollectiveRecord& record) {
        return record.group == held.group && record.sequence == holders->enqueued &&
               !holder.calls[record.call].p2p;
      });
  return counts_collectives && theirs->completed >= held.sequence &&
         theirs->completed <= holders->enqueued;
}

bool SomeoneFinished(const GroupSummary& table, const CollectiveRecord& record) {
  const CollectiveRow* row = table.Row(record.sequence);
  return row != nullptr && !row->finished.empty();
}

// Whether a member has come at least as far as the call in which `waiter` makes a group.
bool HasBegun(const Setup& member, const Setup& waiter) {
  const auto turn = waiter.begun.find(waiter.group);
  const auto count = member.begun.find(waiter.group);
  return turn != waiter.begun.end() && count != member.begun.end() && count->second >= turn->second;
}

// The plugin sees every start. PyTorch's timing events do too, but its one note of them also counts
// the group's transfers, and then says nothing of a collective.
bool SeesStarts(const RankCollectives& rank, uint32_t group) {
  if (std::ranges::any_of(rank.records, &CollectiveRecord::started_ns)) return true;
  return !rank.ends_unseen && std::ranges::any_of(rank.records, &CollectiveRecord::duration_ns) &&
         std::ranges::none_of(rank.records, [&](const CollectiveRecord& record) {
           return record.group == group && rank.calls[record.call].p2p;
         });
}

// The transfers of PyTorch's batch share their number and one kernel.
bool InOneBatch(const RankFacts& its, const CollectiveRecord& one, const CollectiveRecord& other) {
  const auto& calls = its.records->calls;
  return &one == &other ||
         (one.group == other.group && one.sequence == other.sequence && calls[one.call].p2p &&
          calls[other.call].p2p && its.groups[one.group]->group.size == 0);
}

bool MayBeInOneBatch(const Traits& traits, const CollectiveRecord& first,
                     const CollectiveRecord& later) {
  constexpr int64_t kLongestBatchNs = 10'000'000;
  return traits.hides_batches && later.entered_ns - first.entered_ns < kLongestBatchNs;
}

class WaitFinder {
 public:
  explicit WaitFinder(Facts& facts) : facts_(facts) {}

  void Run() {
    FindFalseEnds();
    const RankSet still = world_ - facts_.moving - facts_.exited - facts_.stopped - facts_.unheard -
                          (facts_.live ? RankSet() : facts_.stale);
    for (const Rank rank : still.ToVector()) {
      if (facts_[rank].records != nullptr) AddRecords(rank);
      if (!AddSetup(rank)) AddJoining(rank);
    }
    AddTeardowns(still);
    for (size_t index = 0; index < waits_.all.size(); ++index) Complete(index);
    LookThroughBatches();
  }

 private:
  using Key = std::tuple<const GroupSummary*, int64_t, Rank, Rank>;
  static constexpr int64_t kTransfer = -1;

  // Whatever is reported, nobody has finished an all_reduce that a member has not entered.
  void FindFalseEnds() {
    const bool errors = std::ranges::any_of(
        facts_.failures, [](const Failure& failure) { return failure.own != failure.failed; });
    for (const GroupSummary& table : facts_.groups) {
      const bool retires = facts_.TraitsOf(table).retires_on_timeout && (errors || !facts_.live);
      for (const CollectiveRow& row : table.rows) {
        const bool timed_out = retires && &row == &table.rows.back() &&
                               (!row.missing.empty() || (Overlap(row.unknown, facts_.unheard) &&
                                                         (errors || EndedThere(table, row))));
        const bool unconfirmed =
            table.group.unconfirmed && !table.group.misnumbered && !row.missing.empty();
        if ((timed_out || unconfirmed) && NeedsEveryMember(*row.calls.front().call))
          falsely_finished_.emplace(&table, row.sequence);
      }
    }
  }

  // Some are still in it, and none of the others has made another call.
  bool EndedThere(const GroupSummary& table, const CollectiveRow& row) const {
    return row.entered != row.finished &&
           row.finished == facts_.Where(row.finished, [&](const RankFacts& its) {
             const CollectiveRecord& last = its.records->records.back();
             return its.groups[last.group] == &table && last.sequence == row.sequence &&
                    !its.records->calls[last.call].p2p;
           });
  }

  void AddRecords(Rank rank) {
    const RankFacts& its = facts_[rank];
    // A host that runs ahead can overwrite the very transfer that holds up its GPU.
    const bool lost_pending = its.records->wrapped && !its.records->records.empty() &&
                              !its.records->records.front().Finished();
    for (const CollectiveRecord& record : its.records->records) {
      const Call& call = its.records->calls[record.call];
      const GroupSummary* table = its.groups[record.group];
      const bool given_up = table->group.unconfirmed && record.finished_ns != 0;
      const bool open =
          !record.Finished() ||
          (!call.p2p && !given_up && falsely_finished_.contains({table, record.sequence}));
      if (!open || record.entered_ns > its.settled_ns) continue;
      if (its.records->ends_unseen && !call.p2p && SomeoneFinished(*table, record)) continue;
      if (call.p2p && facts_.TraitsOf(*table).keeps_handles && PostedAhead(its, record)) continue;
      const auto index = call.p2p ? TransferWait(rank, record, call, table)
                                  : CollectiveWait(rank, record, call, table);
      if (!index || waits_.all[*index].waiters.Contains(rank)) continue;
      // A kernel that has begun is not held up by those before it.
      const CollectiveRecord*& first = waits_.first_record[rank];
      if (first == nullptr) first = &record;
      if (call.p2p && facts_.TraitsOf(*table).host_runs_ahead &&
          (InOneBatch(its, *first, record) ||
           MayBeInOneBatch(facts_.TraitsOf(*table), *first, record)))
        first_batches_[rank].push_back(*index);
      if (record.progress != Progress::kStarted) {
        Wait& wait = waits_.all[*index];
        wait.may_be_queued |= facts_.live && facts_.TraitsOf(*table).host_runs_ahead;
        if (!InOneBatch(its, *first, record) || (call.p2p && lost_pending)) wait.queued.Add(rank);
      }
      Join(rank, *index, its.AgeOf(record));
    }
  }

  // An irecv may stay open for the whole job, while the rank goes on with other things.
  bool PostedAhead(const RankFacts& its, const CollectiveRecord& transfer) const {
    const Rank peer = its.records->calls[transfer.call].peer;
    // Gloo fails a wait whose peer is gone.
    if (facts_.exited.Contains(peer) || facts_.elsewhere.Contains(its.records->rank)) return true;
    return std::any_of(&transfer, std::to_address(its.records->records.end()),
                       [&](const CollectiveRecord& later) {
                         return !later.Finished() && !its.records->calls[later.call].p2p;
                       });
  }

  std::optional<size_t> CollectiveWait(Rank rank, const CollectiveRecord& record, const Call& call,
                                       const GroupSummary* table) {
    // Only a rank's first unfinished collective of a group matters: the rest queue behind it.
    if (!groups_seen_.emplace(rank, table).second) return std::nullopt;
    const int64_t position = table->group.misnumbered ? 0 : record.sequence;
    const auto [entry, added] = indices_.try_emplace({table, position, 0, 0}, waits_.all.size());
    if (!added) return entry->second;

    Wait wait{Wait::kCollective, table, &call, record.sequence};
    wait.opaque = !table->members_known;
    wait.may_be_over = !facts_.live && facts_.TraitsOf(*table).retires_late;
    const CollectiveRow* row = table->Row(record.sequence);
    if (table->group.misnumbered || row == nullptr) {
      wait.missing = table->group.members;  // Less the waiters, once they are known.
    } else {
      const RankSet counted = facts_.Where(row->unknown, [&](const RankFacts& member) {
        return member.records != nullptr &&
               CountersShowFinished(*member.records, *facts_[rank].records, record);
      });
      wait.missing = (row->missing | row->unknown) - counted;
      if (!falsely_finished_.contains({table, record.sequence}) && !table->group.unconfirmed)
        wait.finished = row->finished | counted;
      wait.peers_went_on =
          !table->group.unconfirmed && row != &table->rows.back() && !row[1].finished.empty();
      // One that holds an earlier collective of this group is queued behind that.
      behind_[waits_.all.size()] = row->entered - row->finished;
    }
    return AddWait(std::move(wait), 0, facts_);
  }

  std::optional<size_t> TransferWait(Rank rank, const CollectiveRecord& record, const Call& call,
                                     const GroupSummary* table) {
    const bool sending = call.operation == "send";
    const bool peer_known = world_.Contains(call.peer);
    // Gloo's handle stays open until it is waited for, however long ago the data arrived.
    if (facts_.TraitsOf(*table).keeps_handles && Matched(rank, record, call, *table))
      return std::nullopt;
    if (peer_known && call.peer == rank) return std::nullopt;
    // NCCL ends a kernel's transfers together, so this one may only be waiting with the others.
    if (peer_known && table->group.size > 0 &&
        Total(call.peer, rank, !sending, *table) >= record.sequence)
      return std::nullopt;
    const Key key{table, kTransfer, sending ? rank : call.peer, sending ? call.peer : rank};
    const auto [entry, added] = indices_.try_emplace(key, waits_.all.size());
    if (!added) return entry->second;

    Wait wait{Wait::kTransfer, table, &call, record.sequence, std::get<2>(key), std::get<3>(key)};
    // Under blocking waits the last call is only presumed to be the one that is waited for. If its
    // peer has posted the other half, the wait is for a GPU, or for an earlier call.
    const bool presumed = table->group.unconfirmed && table->group.size == 0;
    wait.opaque = !peer_known || (presumed && Matched(rank, record, call, *table));
    if (!wait.opaque) wait.missing = {call.peer};
    return AddWait(std::move(wait), 0, facts_);
  }

  int64_t Total(Rank of, Rank peer, bool sent, const GroupSummary& table) const {
    const RankFacts& its = facts_[of];
    if (its.records == nullptr) return 0;
    for (const Channel& channel : its.records->channels) {
      if (its.groups[channel.group] == &table && channel.peer == peer)
        return sent ? channel.sent : channel.received;
    }
    return 0;
  }

  // Whether the other end has posted its half of all that this rank has, by their totals.
  bool Matched(Rank rank, const CollectiveRecord& record, const Call& call,
               const GroupSummary& table) const {
    const bool sending = call.operation == "send";
    const auto total = [&](Rank of, Rank peer, bool sent) { return Total(of, peer, sent, table); };
    const int64_t mine = total(rank, call.peer, sending);
    if (mine == 0 || record.Finished()) return false;
    if (call.peer != kNoPeer) {
      // A recv from any source may have taken it.
      return world_.Contains(call.peer) &&
             total(call.peer, rank, !sending) + (sending ? total(call.peer, kNoPeer, false) : 0) >=
                 mine;
    }
    int64_t unclaimed = 0;
    for (const Rank member : (table.group.members & world_).ToVector()) {
      unclaimed += total(member, rank, true) - total(rank, member, false);
    }
    return unclaimed >= mine;
  }

  // NCCL's teardown waits for the group's other members on the host. One that has come to it while
  // they still wait for its next call is the cause of that, and so waits only for the rest.
  void AddTeardowns(const RankSet& still) {
    const RankSet leaving = facts_.Where(still, [](const RankFacts& its) {
      return its.records != nullptr && its.records->setup.call == Setup::kDestroy &&
             its.raising == nullptr && its.placed != nullptr;
    });
    if (leaving.empty() || !facts_.UsesGpus()) return;
    std::map<std::string_view, RankSet> free_by_host;
    for (const Rank rank : (facts_.joined - facts_.exited).ToVector()) {
      const RankFacts& its = facts_[rank];
      if (its.placed != nullptr && !its.placed->info.ending && waits_.of_rank[rank].empty() &&
          (its.records == nullptr || its.records->setup.call != Setup::kDestroy))
        free_by_host[its.placed->host].Add(rank);
    }
    for (const Rank rank : leaving.ToVector()) {
      const Setup& setup = facts_[rank].records->setup;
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
    if (its.records == nullptr) return false;
    const Setup& setup = its.records->setup;
    if (setup.call == Setup::kNone || setup.call == Setup::kDestroy) return false;
    const auto [entry, added] =
        joins_.try_emplace({setup.call, setup.group, setup.needs}, waits_.all.size());
    if (added) {
      const bool first_use = setup.call == Setup::kFirstUse;
      const RankSet past = facts_.Where(setup.needs, [&](const RankFacts& member) {
        return !first_use && member.records != nullptr && HasBegun(member.records->setup, setup);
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
    const bool initialising = its.stack != nullptr && InInitProcessGroup(*its.stack);
    // Up to its first collective, NCCL lets a rank go on without the others.
    const bool ahead = waits_.of_rank[rank].empty() && facts_.joined.Contains(rank) &&
                       its.stack != nullptr && InCommunication(*its.stack) && !unjoined_.empty();
    if (!initialising && !ahead) return;
    const RankSet& members = initialising && facts_.joined.Contains(rank) ? world_ : unjoined_;
    const auto [entry, added] = joins_.try_emplace({Setup::kNone, "", members}, waits_.all.size());
    if (added) AddWait({.type = Wait::kInit, .missing = members}, 0, facts_);
    Join(rank, entry->second, its.still_seconds);
  }

  void Join(Rank rank, size_t index, double seconds) {
    Wait& wait = waits_.all[index];
    wait.waiters.Add(rank);
    wait.seconds = std::max(wait.seconds, seconds);
    waits_.of_rank[rank].push_back(index);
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
    for (const auto& [rank, batch] : first_batches_) {
      if (std::ranges::any_of(batch,
                              [&](size_t wait) { return !waits_.all[wait].missing.empty(); }))
        held.Add(rank);
    }
    for (const Rank rank : held.ToVector()) {
      for (const size_t index : first_batches_[rank]) {
        Wait& wait = waits_.all[index];
        if (wait.missing.empty() && Within(wait.waiters, held)) wait.queued = wait.waiters;
      }
    }
  }

  // Those whose GPU has not begun the collective, where their peers' have.
  RankSet NotBegunOnDevice(const Wait& wait) const {
    const auto having = [&](Progress progress) {
      return facts_.Where(wait.waiters, [&](const RankFacts& its) {
        const CollectiveRecord* first = waits_.first_record[its.records->rank];
        return its.groups[first->group] == wait.group && first->progress == progress &&
               (progress == Progress::kStarted || SeesStarts(*its.records, first->group));
      });
    };
    if (wait.type != Wait::kCollective || having(Progress::kStarted).empty()) return {};
    return having(Progress::kEntered);
  }

  Facts& facts_;
  const RankSet& world_ = facts_.world;
  const RankSet unjoined_ = world_ - facts_.joined;
  Waits& waits_ = facts_.waits;
  std::map<Key, size_t> indices_;
  std::map<std::tuple<Setup::Call, std::string, RankSet>, size_t> joins_;
  std::map<size_t, RankSet> behind_;
  std::map<Rank, std::vector<size_t>> first_batches_;
  std::set<std::pair<Rank, const GroupSummary*>> groups_seen_;
  std::set<std::pair<const GroupSummary*, int64_t>> falsely_finished_;
};

}  // namespace

void AddRecordedWaits(Facts& facts) {
  WaitFinder(facts).Run();
}

}  // namespace hangscope
