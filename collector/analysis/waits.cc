#include "collector/analysis/waits.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "collector/analysis/first_failure.h"
#include "collector/analysis/phrases.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"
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

class WaitFinder {
 public:
  explicit WaitFinder(const Evidence& evidence) : evidence_(evidence) {
    waits_.of_rank.resize(evidence.WorldSize());
    waits_.first_record.resize(evidence.WorldSize());
  }

  Waits Run() && {
    if (!evidence_.Source().live || !evidence_.Where(FailedInCommunication).empty())
      FindTimedOutCollectives();
    FindImpossibleEnds();
    for (Rank rank = 0; rank < evidence_.WorldSize(); ++rank) {
      const RankEvidence& its = evidence_[rank];
      if (its.moving || its.stale || its.exited || its.stopped || its.unheard) continue;
      if (its.records != nullptr) AddRecords(rank);
      if (!AddSetup(rank)) AddJoining(rank);
    }
    for (size_t index = 0; index < waits_.all.size(); ++index) Complete(index);
    return std::move(waits_);
  }

 private:
  using Key = std::tuple<const GroupSummary*, int64_t, Rank, Rank>;
  static constexpr int64_t kTransfer = -1;

  // Gloo retires an operation that timed out, as if it had finished without the missing member.
  void FindTimedOutCollectives() {
    for (const GroupSummary& table : evidence_.Tables()) {
      if (table.group.backend != "gloo" || table.rows.empty()) continue;
      const CollectiveRow& row = table.rows.back();
      if (!row.missing.empty() && NeedsEveryMember(*row.calls.front().call))
        falsely_finished_.emplace(&table, row.sequence);
    }
  }

  // Whatever is reported, nobody has finished an all_reduce that a member has not entered.
  void FindImpossibleEnds() {
    for (const GroupSummary& table : evidence_.Tables()) {
      if (!table.group.unconfirmed || table.group.misnumbered) continue;
      for (const CollectiveRow& row : table.rows) {
        if (!row.missing.empty() && NeedsEveryMember(*row.calls.front().call))
          falsely_finished_.emplace(&table, row.sequence);
      }
    }
  }

  void AddRecords(Rank rank) {
    const RankEvidence& its = evidence_[rank];
    // A host that runs ahead can overwrite the very transfer that holds up its GPU.
    const bool lost_pending = its.records->wrapped && !its.records->records.empty() &&
                              !its.records->records.front().Finished();
    for (const CollectiveRecord& record : its.records->records) {
      const Call& call = its.records->calls[record.call];
      const GroupSummary* table = its.tables[record.group];
      const bool given_up = table->group.unconfirmed && record.finished_ns != 0;
      const bool open =
          !record.Finished() ||
          (!call.p2p && !given_up && falsely_finished_.contains({table, record.sequence}));
      if (!open || record.entered_ns > its.settled_ns) continue;
      if (its.records->ends_unseen && !call.p2p && SomeoneFinished(*table, record)) continue;
      if (call.p2p && table->group.backend == "gloo" && PostedAhead(its, record)) continue;
      const auto index = call.p2p ? TransferWait(rank, record, call, table)
                                  : CollectiveWait(rank, record, call, table);
      if (!index || waits_.all[*index].waiters.Contains(rank)) continue;
      // A kernel that has begun is not held up by those before it.
      if ((!waits_.of_rank[rank].empty() || (call.p2p && lost_pending)) &&
          record.progress != Progress::kStarted)
        waits_.all[*index].queued.Add(rank);
      if (waits_.first_record[rank] == nullptr) waits_.first_record[rank] = &record;
      Join(rank, *index, its.AgeOf(record));
    }
  }

  // An irecv may stay open for the whole job, while the rank goes on with other things.
  bool PostedAhead(const RankEvidence& its, const CollectiveRecord& transfer) const {
    const Rank peer = its.records->calls[transfer.call].peer;
    // Gloo fails a wait whose peer is gone.
    if (world_.Contains(peer) && evidence_[peer].exited) return true;
    if (its.PlainlyNotWaiting()) return true;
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

    Wait wait{Wait::kCollective,
              fmt::format("{} #{} of {}", Printable(call.operation), record.sequence,
                          Describe(table->group)),
              table};
    wait.opaque = !table->members_known;
    wait.needs_all = NeedsEveryMember(call);
    const CollectiveRow* row = table->Row(record.sequence);
    if (table->group.misnumbered || row == nullptr) {
      wait.missing = table->group.members;  // Less the waiters, once they are known.
    } else {
      const RankSet counted = evidence_.Where(row->unknown, [&](const RankEvidence& member) {
        return member.records != nullptr &&
               CountersShowFinished(*member.records, *evidence_[rank].records, record);
      });
      wait.missing = (row->missing | row->unknown) - counted;
      if (!falsely_finished_.contains({table, record.sequence}) && !table->group.unconfirmed)
        wait.finished = row->finished | counted;
      wait.peers_went_on =
          !table->group.unconfirmed && row != &table->rows.back() && !row[1].finished.empty();
      // One that holds an earlier collective of this group is queued behind that.
      behind_[waits_.all.size()] = row->entered - row->finished;
    }
    waits_.all.push_back(std::move(wait));
    return entry->second;
  }

  std::optional<size_t> TransferWait(Rank rank, const CollectiveRecord& record, const Call& call,
                                     const GroupSummary* table) {
    const bool sending = call.operation == "send";
    const bool peer_known = call.peer >= 0 && call.peer < evidence_.WorldSize();
    // Gloo's handle stays open until it is waited for, however long ago the data arrived.
    // Under blocking waits, the last call is only presumed to be the one that is waited for.
    const bool presumed = table->group.unconfirmed && table->group.size == 0;
    if ((table->group.backend == "gloo" || presumed) && Matched(rank, record, call, *table))
      return std::nullopt;
    if (peer_known && call.peer == rank) return std::nullopt;
    // NCCL ends a kernel's transfers together, so this one may only be waiting with the others.
    if (peer_known && table->group.size > 0 &&
        Total(call.peer, rank, !sending, *table) >= record.sequence)
      return std::nullopt;
    const Key key{table, kTransfer, sending ? rank : call.peer, sending ? call.peer : rank};
    const auto [entry, added] = indices_.try_emplace(key, waits_.all.size());
    if (!added) return entry->second;

    const auto name = [](Rank end) {
      return end == kNoPeer ? "any rank" : fmt::format("rank {}", end);
    };
    Wait wait{Wait::kTransfer,
              fmt::format("the transfer from {} to {} in {}", name(std::get<2>(key)),
                          name(std::get<3>(key)), Describe(table->group)),
              table};
    if (call.operation == "connect") wait.name = "connecting to peers in " + Describe(table->group);
    wait.opaque = !peer_known;
    if (peer_known) wait.missing = {call.peer};
    waits_.all.push_back(std::move(wait));
    return entry->second;
  }

  int64_t Total(Rank of, Rank peer, bool sent, const GroupSummary& table) const {
    const RankEvidence& its = evidence_[of];
    if (its.records == nullptr) return 0;
    for (const Channel& channel : its.records->channels) {
      if (its.tables[channel.group] == &table && channel.peer == peer)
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
      return call.peer < evidence_.WorldSize() &&
             total(call.peer, rank, !sending) + (sending ? total(call.peer, kNoPeer, false) : 0) >=
                 mine;
    }
    int64_t unclaimed = 0;
    for (const Rank member :
         evidence_.Where(table.group.members, [](const auto&) { return true; }).ToVector()) {
      unclaimed += total(member, rank, true) - total(rank, member, false);
    }
    return unclaimed >= mine;
  }

  // Returns whether it is in such a wait. Ranks that are done may sit in destroy_process_group for
  // as long as another has work of its own, so that is none.
  bool AddSetup(Rank rank) {
    const RankEvidence& its = evidence_[rank];
    if (its.records == nullptr) return false;
    const Setup& setup = its.records->setup;
    if (setup.call == Setup::kNone || setup.call == Setup::kDestroy) return false;
    const auto [entry, added] =
        joins_.try_emplace({setup.call, setup.group, setup.needs}, waits_.all.size());
    if (added) {
      const bool first_use = setup.call == Setup::kFirstUse;
      const RankSet past = evidence_.Where(setup.needs, [&](const RankEvidence& member) {
        return !first_use && member.records != nullptr && HasBegun(member.records->setup, setup);
      });
      waits_.all.push_back({.type = first_use ? Wait::kFirstUse : Wait::kJoin,
                            .name = Describe(setup),
                            .missing = setup.needs - past,
                            .opaque = setup.needs.empty(),
                            .connects = true});
    }
    Join(rank, entry->second, its.still_seconds);
    return true;
  }

  void AddJoining(Rank rank) {
    const RankEvidence& its = evidence_[rank];
    const bool initialising = its.stack != nullptr && InInitProcessGroup(*its.stack);
    // Up to its first collective, NCCL lets a rank go on without the others.
    const bool ahead = waits_.of_rank[rank].empty() && its.Joined() && its.stack != nullptr &&
                       InCommunication(*its.stack) && !unjoined_.empty();
    if (!initialising && !ahead) return;
    const RankSet& members = initialising && its.Joined() ? world_ : unjoined_;
    const auto [entry, added] = joins_.try_emplace({Setup::kNone, "", members}, waits_.all.size());
    if (added)
      waits_.all.push_back({.type = Wait::kJoin, .name = "init_process_group", .missing = members});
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
  }

  const Evidence& evidence_;
  const RankSet world_ = RankSet::FirstN(evidence_.WorldSize());
  const RankSet unjoined_ = evidence_.Where([](const RankEvidence& its) { return !its.Joined(); });
  Waits waits_;
  std::map<Key, size_t> indices_;
  std::map<std::tuple<Setup::Call, std::string, RankSet>, size_t> joins_;
  std::map<size_t, RankSet> behind_;
  std::set<std::pair<Rank, const GroupSummary*>> groups_seen_;
  std::set<std::pair<const GroupSummary*, int64_t>> falsely_finished_;
};

}  // namespace

Waits FindWaits(const Evidence& evidence) {
  return WaitFinder(evidence).Run();
}

}  // namespace hangscope
