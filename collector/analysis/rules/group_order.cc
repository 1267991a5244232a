// `mismatch`, in new_group: PyTorch names a group by its turn, so all must make them in one order.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

const GroupBegun* BegunBy(const CloseUp& close_up, int64_t turn) {
  const auto found = close_up.seen->groups_begun.find(turn);
  return found == close_up.seen->groups_begun.end() ? nullptr : &found->second;
}

// The first at which a rank waits for a member that has made another group, and now waits too.
std::optional<int64_t> BrokenTurn(const Facts& facts, const RankSet& world) {
  std::optional<int64_t> first;
  for (const auto& [rank, close_up] : facts.close_ups) {
    const Stance* stance = facts[rank].stance;
    if (!world.Contains(rank) || stance == nullptr || stance->setup.call != Setup::kNewGroup ||
        !stance->setup.begun.contains(stance->setup.group) || !facts.waits.of_rank.Any(rank))
      continue;
    const int64_t turn = stance->setup.begun.at(stance->setup.group);
    const GroupBegun* its = BegunBy(close_up, turn);
    for (const auto& [member, seen] : facts.close_ups) {
      const GroupBegun* theirs = BegunBy(seen, turn);
      if (its != nullptr && theirs != nullptr && its->members.Contains(member) &&
          theirs->members != its->members && facts.waits.of_rank.Any(member))
        first = std::min(first.value_or(turn), turn);
    }
  }
  return first;
}

std::optional<Claim> FindGroupOrder(const Facts& facts, const RankSet& world) {
  const auto turn = BrokenTurn(facts, world);
  if (!turn) return {};
  std::map<RankSet, RankSet> by_members;
  RankSet voters;
  for (const auto& [rank, close_up] : facts.close_ups) {
    if (const GroupBegun* group = BegunBy(close_up, *turn);
        group != nullptr && world.Contains(rank)) {
      by_members[group->members].Add(rank);
      voters.Add(rank);
    }
  }
  RankSet usual;
  for (const auto& [members, ranks] : by_members) {
    if (ranks.size() > usual.size()) usual = ranks;
  }
  const RankSet odd = voters - usual;
  const GroupBegun* odd_group = BegunBy(facts.close_ups.at(odd.First()), *turn);
  // If just its members have made a group, the rest may have wrongly left that call out.
  const bool skipped = Within(odd_group->members, odd);
  // Of a large job only a sample is asked.
  const bool decided =
      !skipped && (2 * usual.size() > world.size() || usual.size() >= 16 * odd.size());
  Claim claim{
      .kind = Kind::kMismatch,
      .accused = decided ? odd : voters,
      .answers = {{Check::kMajority, YesOrUnknown(decided)}},
      .where = decided ? facts[odd.First()].place->line : std::nullopt,
      .detail = GroupOrderDetail{*turn, odd_group,
                                 BegunBy(facts.close_ups.at(usual.First()), *turn), odd, usual},
      .certain = true,
      .dead_end = true};
  claim.cause.ranks = claim.accused;
  for (size_t index = 0; index < facts.waits.all.size(); ++index) {
    const Setup* setup = facts.waits.all[index].setup;
    if (setup != nullptr && setup->call == Setup::kNewGroup &&
        Overlap(facts.waits.all[index].waiters, world))
      claim.cause.waits.push_back(index);
  }
  return claim;
}

}  // namespace

std::vector<Claim> FindGroupOrders(const Facts& facts, const WaitGraph&) {
  std::vector<Claim> claims;
  for (const RankSet& world : facts.EachWorld()) {
    if (auto claim = FindGroupOrder(facts, world)) claims.push_back(std::move(*claim));
  }
  return claims;
}

}  // namespace hangscope
