#include "collector/analysis/collective_table.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace hangscope {
namespace {

// Ranks must be added in ascending order, which keeps adding to rank sets cheap.
class GroupBuilder {
 public:
  explicit GroupBuilder(ProcessGroup group) { table_.group = std::move(group); }

  void Add(Rank rank, const CollectiveRecord& record, const Call* call) {
    seen_.Add(rank);
    const bool finished = record.progress == Progress::kFinished;
    if (call->p2p) {
      if (!finished) table_.unfinished_transfers.push_back({rank, record.sequence, *call});
      return;
    }
    if (reached_.empty() || reached_.back().first != rank) reached_.emplace_back(rank, 0);
    int64_t& reached = reached_.back().second;
    Position& position = positions_[record.sequence];
    // The first call of a coalesced batch stands for it.
    if (record.sequence != reached) position.ranks_by_call[call].Add(rank);
    if (!finished) position.unfinished.Add(rank);
    reached = std::max(reached, record.sequence);
  }

  // `complete` are the ranks whose records go back to the job's start.
  GroupTable Finish(const RankSet& complete) && {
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
    for (auto& [sequence, position] : positions_) {
      table_.rows.push_back({sequence, Variants(position), entered, entered - position.unfinished,
                             members - entered - unknown, unknown});
      if (const auto last = ranks_by_reach.extract(sequence)) entered = entered - last.mapped();
    }
    return std::move(table_);
  }

 private:
  struct Position {
    std::map<const Call*, RankSet> ranks_by_call;
    RankSet unfinished;
  };

  static std::vector<CallVariant> Variants(Position& position) {
    std::vector<CallVariant> variants;
    for (auto& [call, ranks] : position.ranks_by_call)
      variants.push_back({*call, std::move(ranks)});
    std::ranges::sort(variants, {}, [](const CallVariant& variant) {
      return std::pair(-std::ssize(variant.ranks), variant.ranks.First());
    });
    return variants;
  }

  GroupTable table_;
  std::map<int64_t, Position> positions_;
  std::vector<std::pair<Rank, int64_t>> reached_;
  RankSet seen_;
};

}  // namespace

bool GroupTable::Active() const {
  return !unfinished_transfers.empty() || std::ranges::any_of(rows, &CollectiveRow::Active);
}

std::vector<GroupTable> BuildCollectiveTable(std::span<const RankCollectives> ranks) {
  std::vector<const RankCollectives*> ascending;
  for (const RankCollectives& rank : ranks) ascending.push_back(&rank);
  std::ranges::sort(ascending, {}, &RankCollectives::rank);

  // Names are mostly numbers, so shorter ones go first. The parts of a split can share a name.
  std::map<std::tuple<size_t, std::string, std::string, RankSet>, GroupBuilder> builders;
  std::set<Call> distinct_calls;
  RankSet complete;
  for (const RankCollectives* rank : ascending) {
    if (!rank->wrapped) complete.Add(rank->rank);
    std::vector<GroupBuilder*> groups;
    for (const ProcessGroup& group : rank->groups) {
      const auto key = std::tuple(group.name.size(), group.name, group.backend, group.members);
      groups.push_back(&builders.try_emplace(key, group).first->second);
    }
    std::vector<const Call*> calls;
    for (const Call& call : rank->calls) calls.push_back(&*distinct_calls.insert(call).first);
    for (const CollectiveRecord& record : rank->records) {
      groups[record.group]->Add(rank->rank, record, calls[record.call]);
    }
  }

  std::vector<GroupTable> tables;
  for (auto& [key, builder] : builders) tables.push_back(std::move(builder).Finish(complete));
  std::ranges::stable_partition(tables, &GroupTable::Active);
  return tables;
}

void KeepRecentRows(std::vector<GroupTable>& tables, size_t count) {
  for (GroupTable& table : tables) {
    size_t settled = table.rows.size() - std::ranges::count_if(table.rows, &CollectiveRow::Active);
    std::erase_if(table.rows,
                  [&](const CollectiveRow& row) { return !row.Active() && settled-- > count; });
  }
  std::erase_if(tables,
                [](const GroupTable& table) { return table.rows.empty() && !table.Active(); });
}

}  // namespace hangscope
