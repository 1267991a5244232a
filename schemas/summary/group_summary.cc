#include "schemas/summary/group_summary.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

// Ranks must be added in ascending order, which keeps adding to rank sets cheap.
class GroupBuilder {
 public:
  explicit GroupBuilder(ProcessGroup group) { table_.group = std::move(group); }

  void AddSource(Rank rank, uint32_t index, const ProcessGroup& group) {
    table_.sources.emplace_back(rank, index);
    table_.group.misnumbered |= group.misnumbered;
    table_.group.unconfirmed |= group.unconfirmed;
    seen_.Add(rank);
    next_ = positions_.begin();
  }

  void Add(Rank rank, const CollectiveRecord& record, const Call* call) {
    const bool finished = record.Finished();
    if (call->p2p) {
      if (!finished) table_.unfinished_transfers.push_back({rank, record.sequence, *call});
      return;
    }
    const bool first = reached_.empty() || reached_.back().first != rank;
    if (first) reached_.emplace_back(rank, record.sequence);
    int64_t& reached = reached_.back().second;
    // Members' records run through the same positions, so the next one rarely needs a search.
    if (next_ == positions_.end() || next_->first != record.sequence) {
      next_ = positions_.try_emplace(next_, record.sequence);
    }
    Position& position = (next_++)->second;
    // The first call of a coalesced batch stands for it.
    if (first || record.sequence != reached) RanksCalling(call, position).Add(rank);
    if (!finished) position.unfinished.Add(rank);
    if (const int64_t time = DeviceNs(record);
        time > 0 && (position.device_ns == 0 || time < position.device_ns))
      position.device_ns = time;
    reached = std::max(reached, record.sequence);
  }

  // `complete` are the ranks whose records go back to the job's start.
  GroupSummary Finish(const RankSet& complete) && {
    RankSet& members = table_.group.members;
    table_.members_known = !members.empty();
    members |= seen_;
    std::map<int64_t, RankSet> ranks_by_reach;
    RankSet entered;
    for (const auto& [rank, reached] : reached_) {
      ranks_by_reach[reached].Add(rank);
      entered.Add(rank);
    }
    const RankSet unknown = members - entered - complete;
    table_.rows.reserve(positions_.size());
    for (auto& [sequence, position] : positions_) {
      table_.rows.push_back({sequence, Variants(position), entered, entered - position.unfinished,
                             members - entered - unknown, unknown, position.device_ns});
      if (const auto last = ranks_by_reach.extract(sequence)) entered = entered - last.mapped();
    }
    return std::move(table_);
  }

 private:
  struct Position {
    std::vector<CallVariant> calls;
    RankSet unfinished;
    int64_t device_ns = 0;
  };

  static RankSet& RanksCalling(const Call* call, Position& position) {
    // Where every rank has sizes of its own, as in all_to_all, a longer search would be quadratic.
    constexpr ptrdiff_t kSearched = 16;
    auto& calls = position.calls;
    const auto end = calls.begin() + std::min(std::ssize(calls), kSearched);
    const auto found = std::ranges::find(calls.begin(), end, call, &CallVariant::call);
    if (found != end) return found->ranks;
    if (calls.empty() || calls.back().call != call) calls.push_back({call});
    return calls.back().ranks;
  }

  static std::vector<CallVariant> Variants(Position& position) {
    std::vector<CallVariant> variants = std::move(position.calls);
    std::ranges::sort(variants, {}, [](const CallVariant& variant) {
      return std::pair(-std::ssize(variant.ranks), variant.ranks.First());
    });
    return variants;
  }

  GroupSummary table_;
  std::map<int64_t, Position> positions_;
  std::vector<std::pair<Rank, int64_t>> reached_;
  std::map<int64_t, Position>::iterator next_;
  RankSet seen_;
};

}  // namespace

bool GroupSummary::Active() const {
  return !unfinished_transfers.empty() || std::ranges::any_of(rows, &CollectiveRow::Active);
}

const CollectiveRow* GroupSummary::Row(int64_t sequence) const {
  const auto row = std::ranges::lower_bound(rows, sequence, {}, &CollectiveRow::sequence);
  return row != rows.end() && row->sequence == sequence ? &*row : nullptr;
}

std::vector<GroupSummary> SummariseGroups(std::span<const RankCollectives> ranks) {
  std::vector<const RankCollectives*> ascending;
  for (const RankCollectives& rank : ranks) ascending.push_back(&rank);
  std::ranges::sort(ascending, {}, &RankCollectives::rank);

  // Names are mostly numbers, so shorter ones go first. The parts of a split can share a name.
  std::map<std::tuple<size_t, std::string, std::string, RankSet>, GroupBuilder> builders;
  const auto by_value = [](const Call* left, const Call* right) { return *left < *right; };
  std::set<const Call*, decltype(by_value)> distinct_calls;
  RankSet complete;
  for (const RankCollectives* rank : ascending) {
    if (!rank->wrapped) complete.Add(rank->rank);
    std::vector<GroupBuilder*> groups;
    for (const ProcessGroup& group : rank->groups) {
      const RankSet members = group.name.empty() ? RankSet{rank->rank} : group.members;
      const auto key = std::tuple(group.name.size(), group.name, group.backend, members);
      GroupBuilder& builder = builders.try_emplace(key, group).first->second;
      builder.AddSource(rank->rank, groups.size(), group);
      groups.push_back(&builder);
    }
    std::vector<const Call*> calls;
    calls.reserve(rank->calls.size());
    for (const Call& call : rank->calls) calls.push_back(*distinct_calls.insert(&call).first);
    for (const CollectiveRecord& record : rank->records) {
      groups[record.group]->Add(rank->rank, record, calls[record.call]);
    }
  }

  std::vector<GroupSummary> tables;
  tables.reserve(builders.size());
  for (auto& [key, builder] : builders) tables.push_back(std::move(builder).Finish(complete));
  std::stable_partition(tables.begin(), tables.end(), std::mem_fn(&GroupSummary::Active));
  return tables;
}

void KeepRecentRows(std::vector<GroupSummary>& tables, size_t count) {
  for (GroupSummary& table : tables) {
    size_t settled = table.rows.size() - std::ranges::count_if(table.rows, &CollectiveRow::Active);
    std::erase_if(table.rows,
                  [&](const CollectiveRow& row) { return !row.Active() && settled-- > count; });
  }
  std::erase_if(tables,
                [](const GroupSummary& table) { return table.rows.empty() && !table.Active(); });
}

}  // namespace hangscope
