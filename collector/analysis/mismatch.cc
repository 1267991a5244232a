#include "collector/analysis/mismatch.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "collector/analysis/divergence.h"
#include "collector/analysis/phrases.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

struct Side {
  RankSet ranks;
  std::string did;
};

struct Split {
  const GroupSummary* table;
  const CollectiveRow* row;
  std::vector<Side> sides;  // the largest first
};

class SplitFinder {
 public:
  // A group's first mismatch. Everything after it pairs up wrongly anyway.
  std::optional<Split> First(const GroupSummary& table) {
    if (table.group.misnumbered || table.group.name.empty()) return std::nullopt;
    for (const CollectiveRow& row : table.rows) {
      if (row.calls.size() < 2) continue;
      std::vector<Side> sides = ByContract(row);
      if (sides.size() < 2) sides = ByRoot(table, row);
      if (sides.size() > 1) return Split{&table, &row, std::move(sides)};
    }
    return std::nullopt;
  }

 private:
  std::vector<Side> ByContract(const CollectiveRow& row) {
    std::map<const Contract*, Side> by_contract;
    for (const auto& [call, ranks] : row.calls) {
      const auto [known, added] = contract_of_.try_emplace(call);
      if (added) known->second = &*contracts_.insert(ContractOf(*call)).first;
      by_contract[known->second].ranks |= ranks;
    }
    if (by_contract.size() < 2) return {};
    for (const auto& [call, ranks] : row.calls) {
      std::string& did = by_contract[contract_of_[call]].did;
      if (did.empty()) did = "called " + Describe(*call);
    }
    std::vector<Side> sides;
    sides.reserve(by_contract.size());
    for (auto& [contract, side] : by_contract) sides.push_back(std::move(side));
    std::ranges::sort(sides, {}, [](const Side& side) {
      return std::pair(-std::ssize(side.ranks), side.ranks.First());
    });
    return sides;
  }

  // The root of a gather or scatter shows in its sizes. With two, the usual one is right.
  static std::vector<Side> ByRoot(const GroupSummary& table, const CollectiveRow& row) {
    const auto roots_of = [](const CollectiveRow& of) {
      RankSet roots;
      for (const auto& [call, ranks] : of.calls) {
        if (LooksLikeRoot(*call)) roots |= ranks;
      }
      return roots;
    };
    if (!row.Active()) return {};
    const RankSet roots = roots_of(row);
    if (roots.size() < 2) return {};
    const std::string& operation = row.calls.front().call->operation;
    RankSet usual;
    int steps = 0;
    for (const CollectiveRow* earlier = table.rows.data(); earlier != &row; ++earlier) {
      if (earlier->calls.front().call->operation != operation) continue;
      usual |= roots_of(*earlier);
      ++steps;
    }
    if (steps < 2 || usual.size() != 1 || (usual & roots).empty()) return {};
    return {{row.entered - (roots - usual),
             fmt::format("took rank {} for the root of {}", usual.First(), Printable(operation))},
            {roots - usual, "took the root's part"}};
  }

  std::set<Contract> contracts_;
  std::map<const Call*, const Contract*> contract_of_;
};

// The members that have not called yet could still turn the vote.
bool HasMajority(const Split& split) {
  RankSet voters;
  for (const Side& side : split.sides) voters |= side.ranks;
  const size_t undecided = split.table->group.members.size() - voters.size();
  return split.sides[0].ranks.size() > split.sides[1].ranks.size() + undecided;
}

Finding Judge(const Evidence& evidence, const Split& split) {
  const GroupSummary* table = split.table;
  const CollectiveRow* row = split.row;
  const std::vector<Side>& sides = split.sides;
  RankSet minority;
  for (size_t i = 1; i < sides.size(); ++i) minority |= sides[i].ranks;
  const RankSet world = RankSet::FirstN(evidence.WorldSize());
  const bool decided = HasMajority(split);
  Finding finding{.kind = Kind::kMismatch, .state = JobState::kFailed};
  (decided ? finding.culprits : finding.suspects) =
      (decided ? minority : minority | sides[0].ranks) & world;
  finding.waiting = (table->group.members - finding.Implicated()) & world;
  finding.summary = Sentence(
      fmt::format("{} {} at #{} of {}, where {} {}", evidence.Name(sides[1].ranks), sides[1].did,
                  row->sequence, Describe(table->group), sides[0].ranks.Label(), sides[0].did));
  if (!decided) finding.summary += " Neither side is a majority.";
  if (sides.size() > 2) {
    finding.evidence.push_back(fmt::format("{} {}, one of {} different calls",
                                           sides[2].ranks.Label(), sides[2].did, sides.size()));
  }
  if (row->finished == row->entered && row->missing.empty()) {
    finding.evidence.emplace_back(
        "it is over on every rank, so it has failed or its result is wrong");
  }
  finding.next_step = "Make every member reach the same call with the same size and dtype.";

  const Rank odd = sides[1].ranks.First();
  const Rank peer = sides[0].ranks.First();
  if (!world.Contains(odd) || !world.Contains(peer)) return finding;
  finding.to_compare = {odd, peer};
  const auto place = [&](Rank rank) -> std::optional<Frame> {
    const Stack* stack = evidence.CallSite(rank, table->group, row->sequence, false);
    // A rank that is still inside the call shows where it made it.
    const Stack* now = evidence[rank].stack;
    const bool failed = evidence[rank].placed != nullptr && evidence[rank].placed->info.Failed();
    if (stack == nullptr && (failed || !row->finished.Contains(rank)) && now != nullptr &&
        InCommunication(*now))
      stack = now;
    return stack == nullptr ? std::nullopt : InnermostUserFrame(*stack);
  };
  if (const auto theirs = place(peer))
    finding.evidence.push_back(fmt::format("rank {} called from {}", peer, Describe(*theirs)));
  finding.where = place(odd);
  if (!decided && finding.where) {
    finding.evidence.push_back(
        fmt::format("rank {} called from {}", odd, Describe(*std::exchange(finding.where, {}))));
  }
  finding.first_divergence = FindDivergence(evidence, table->group, row->sequence, odd, peer);
  return finding;
}

}  // namespace

std::vector<Finding> FindMismatches(const Evidence& evidence) {
  SplitFinder finder;
  std::vector<Finding> findings;
  for (const GroupSummary& table : evidence.Tables()) {
    if (const auto split = finder.First(table)) findings.push_back(Judge(evidence, *split));
  }
  // One rank's fault shows in each of its groups, and in a small one only as a tie.
  std::ranges::stable_sort(findings, {},
                           [](const Finding& finding) { return finding.culprits.empty(); });
  std::vector<Finding> distinct;
  RankSet blamed;
  for (Finding& finding : findings) {
    if (finding.Implicated().empty()) continue;
    const bool known = finding.culprits.empty() ? !(finding.suspects & blamed).empty()
                                                : (finding.culprits - blamed).empty();
    if (known) {
      distinct.front().waiting |= (finding.waiting | finding.suspects) - blamed;
      continue;
    }
    blamed |= finding.culprits;
    distinct.push_back(std::move(finding));
  }
  return distinct;
}

}  // namespace hangscope
