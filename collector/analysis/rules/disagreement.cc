#include "collector/analysis/rules/disagreement.h"

#include <algorithm>
#include <map>
#include <set>

#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

using Side = Disagreement::Side;

// The root of a gather or scatter shows in its sizes. With two, the usual one is right.
void CompareRoots(const Summary& summary, Disagreement& found) {
  const auto roots_of = [](const CollectiveRow& of) {
    RankSet roots;
    for (const auto& [call, ranks] : of.calls) {
      if (LooksLikeRoot(*call)) roots |= ranks;
    }
    return roots;
  };
  const CollectiveRow& row = found.row;
  const RankSet roots = row.Active() ? roots_of(row) : RankSet();
  if (roots.size() < 2) return;
  const Call* call = row.calls.front().call;
  RankSet usual;
  int steps = 0;
  for (const auto& [sequence, differ] : summary.SequencesOf(*found.group)) {
    if (sequence == row.sequence) break;
    const CollectiveRow earlier = summary.RowOf(*found.group, sequence);
    if (earlier.calls.front().call->operation != call->operation) continue;
    usual |= roots_of(earlier);
    ++steps;
  }
  if (steps < 2 || usual.size() != 1 || !Overlap(usual, roots)) return;
  found.on = Disagreement::kRoot;
  found.usual_root = usual.First();
  found.sides = {{row.entered - (roots - usual), call}, {roots - usual, call}};
}

// With lists, a rank that is in every pair that disagrees is set against the rest.
void ComparePairs(const std::vector<Rank>& members, Disagreement& found) {
  std::map<Rank, const Call*> calls;
  for (const auto& [call, ranks] : found.row.calls) {
    if (call->inputs.size() != members.size() || call->outputs.size() != members.size()) return;
    for (const Rank rank : ranks.ToVector()) calls[rank] = call;
  }
  RankSet in_any;
  RankSet in_all = found.group->group.members;
  for (size_t from = 0; from < members.size(); ++from) {
    for (size_t to = 0; to < members.size(); ++to) {
      if (ElementsOf(calls[members[from]]->inputs[to]) ==
          ElementsOf(calls[members[to]]->outputs[from]))
        continue;
      const RankSet pair = RankSet::Of({members[from], members[to]});
      in_any |= pair;
      in_all = in_all & pair;
    }
  }
  found.on = Disagreement::kPairs;
  found.sides.front().ranks = in_all.size() == 1 ? found.group->group.members - in_all : in_any;
  if (in_all.size() == 1) found.sides.push_back({in_all, calls[in_all.First()]});
}

// In an all_to_all each member has sizes of its own, but all together expect what all send.
void CompareTotals(Disagreement& found) {
  const RankSet& members = found.group->group.members;
  const Call* first = found.row.calls.front().call;
  if (!found.group->members_known || OperationOf(*first) != "alltoall") return;
  RankSet counted;
  for (const auto& [call, ranks] : found.row.calls) {
    if (call->inputs.empty() || call->outputs.empty() ||
        call->inputs.front().dtype != call->outputs.front().dtype)
      return;
    counted |= ranks;
    for (const TensorShape& tensor : call->inputs) found.sent += ranks.size() * ElementsOf(tensor);
    for (const TensorShape& tensor : call->outputs)
      found.expected += ranks.size() * ElementsOf(tensor);
  }
  if (counted != members || found.sent == found.expected) return;
  found.on = Disagreement::kTotals;
  found.sides = {{members, first}};
  ComparePairs(members.ToVector(), found);
}

class ContractComparer {
 public:
  std::vector<Side> SidesOf(const CollectiveRow& row) {
    std::map<const Contract*, Side> by_contract;
    for (const auto& [call, ranks] : row.calls) {
      const auto [known, added] = contract_of_.try_emplace(call);
      if (added) known->second = &*contracts_.insert(ContractOf(*call)).first;
      by_contract.try_emplace(known->second, Side{{}, call}).first->second.ranks |= ranks;
    }
    if (by_contract.size() < 2) return {};
    std::vector<Side> sides;
    sides.reserve(by_contract.size());
    for (auto& [contract, side] : by_contract) sides.push_back(std::move(side));
    std::ranges::sort(sides, {}, [](const Side& side) {
      return std::pair(-std::ssize(side.ranks), side.ranks.First());
    });
    return sides;
  }

 private:
  std::set<Contract> contracts_;
  std::map<const Call*, const Contract*> contract_of_;
};

}  // namespace

std::vector<Disagreement> FindDisagreements(const Summary& summary) {
  ContractComparer contracts;
  std::vector<Disagreement> all;
  for (const GroupSummary& group : summary.groups) {
    if (group.parts.size() < 2 || group.group.misnumbered || group.group.name.empty()) continue;
    for (const auto& [sequence, differ] : summary.SequencesOf(group)) {
      if (!differ) continue;
      Disagreement found{&group, summary.RowOf(group, sequence)};
      found.sides = contracts.SidesOf(found.row);
      if (found.sides.empty()) CompareRoots(summary, found);
      if (found.sides.empty()) CompareTotals(found);
      if (found.sides.empty()) continue;
      all.push_back(std::move(found));
      break;
    }
  }
  return all;
}

}  // namespace hangscope
