// `uneven`: in each step another rank takes longest, and all wait for it. Each is the straggler in
// its turn, so none is to blame.
#include <algorithm>
#include <numeric>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

// Ranks that do the same work differ by some per cent.
constexpr double kLeastUnevenPrice = 0.12;

// While one rank collects, the others soon wait.
std::optional<Claim> FindCollections(const Facts& facts) {
  UnevenDetail detail;
  SpotShares collecting;
  double none_collects = 1;
  double waiting = 0;
  double most = 0;
  const double weight = 1 / static_cast<double>(facts.workloads.size());
  for (const auto& [rank, workload] : facts.workloads) {
    detail.ranks.Add(rank);
    detail.collecting += weight * workload.collecting;
    waiting += weight * workload.waiting;
    most = std::max(most, workload.collecting);
    none_collects *= 1 - workload.collecting;
    for (const auto& [spot, share] : workload.spots) {
      if (spot.state == Spot::kCollecting) collecting[spot] += weight * share;
    }
  }
  // Small collections are short and frequent, and cost each rank only its own share.
  constexpr double kLeastOwnShare = 0.04;
  const double price = std::min(1 - none_collects, detail.collecting + waiting);
  const bool of_one_rank = facts.workloads.size() > 1 && most * weight > 0.8 * detail.collecting;
  if (price < kLeastUnevenPrice || detail.collecting < kLeastOwnShare || of_one_rank)
    return std::nullopt;
  detail.excess = GreatestFunction(collecting);
  return Claim{.where = PlaceOf(detail.excess), .detail = detail, .price = price};
}

// What a rank does in the rounds in which it comes last, and not in the others.
LineShare ExcessOfTheLast(const Facts& facts, const Rounds& rounds,
                          const std::vector<Rank>& lasts) {
  SpotShares late;
  SpotShares early;
  double late_rounds = 0;
  double early_rounds = 0;
  const std::vector<int64_t>& cuts = rounds.cuts_ns;
  for (const auto& [rank, work] : rounds.work) {
    const auto& [spots, samples] = facts.workloads.at(rank).timeline;
    if (samples.empty()) continue;
    for (const SpotSample& sample : samples) {
      const size_t round = std::ranges::upper_bound(cuts, sample.time_ns) - cuts.begin() - 1;
      if (round >= lasts.size() || lasts[round] == kNoPeer) continue;
      (lasts[round] == rank ? late : early)[spots[sample.spot]] += sample.seconds;
    }
    const auto own = static_cast<double>(std::ranges::count(lasts, rank));
    late_rounds += own;
    early_rounds +=
        static_cast<double>(std::ssize(lasts) - std::ranges::count(lasts, kNoPeer)) - own;
  }
  SpotShares excess;
  if (late_rounds == 0 || early_rounds == 0) return {};
  AddShares(late, 1 / late_rounds, excess);
  AddShares(early, -1 / early_rounds, excess);
  return GreatestFunction(excess);
}

std::optional<Claim> FindTurns(const Facts& facts, const Rounds& rounds) {
  constexpr size_t kLeastRounds = 6;
  // The scheduler of a loaded host delays any rank by less.
  constexpr float kLateSeconds = 0.01F;
  const size_t count = rounds.cuts_ns.size() - 1;
  if (count < kLeastRounds) return std::nullopt;
  const auto length = [&](size_t round) {
    return rounds.cuts_ns[round + 1] - rounds.cuts_ns[round];
  };
  // The longest may hold a checkpoint, or an evaluation on one rank.
  std::vector<size_t> kept(count);
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::sort(kept, {}, length);
  kept.resize(count - 1 - count / 32);

  UnevenDetail detail;
  std::vector<Rank> lasts(count, kNoPeer);
  std::map<Rank, double> totals;
  RankSet leaders;
  double seconds = 0;
  double longest = 0;
  for (const size_t round : kept) {
    const auto work = [&](const auto& one) { return one.second[round]; };
    const auto [first, last] = std::ranges::minmax_element(rounds.work, {}, work);
    for (const auto& one : rounds.work) totals[one.first] += work(one);
    seconds += static_cast<double>(length(round)) / 1e9;
    longest += work(*last);
    if (work(*last) - work(*first) < kLateSeconds) continue;
    ++detail.rounds;
    leaders.Add(lasts[round] = last->first);
  }
  // What the same rank is always late by is a straggler's, or a stage's.
  double always = 0;
  double starved = 0;
  for (const auto& [rank, total] : totals) {
    detail.ranks.Add(rank);
    always = rank == totals.begin()->first ? total : std::max(always, total);
    starved = std::max(starved, facts.workloads.at(rank).starved);
  }
  const double price = (longest - always) / seconds;
  // Ranks that share too few cores take turns too, for up to a third of the time that they lack
  // one.
  if (detail.rounds < kLeastRounds || !(price - starved / 3 >= kLeastUnevenPrice))
    return std::nullopt;
  detail.leaders = leaders.size();
  detail.excess = ExcessOfTheLast(facts, rounds, lasts);
  return Claim{.where = PlaceOf(detail.excess), .detail = detail, .price = price};
}

}  // namespace

std::vector<Claim> FindUnevenWork(const Facts& facts, const WaitGraph&) {
  if (!facts.compared || facts.workloads.empty()) return {};
  std::optional<Claim> worst = FindCollections(facts);
  const bool by_collections = worst.has_value();
  for (const Rounds& rounds : facts.rounds) {
    auto claim = by_collections ? std::nullopt : FindTurns(facts, rounds);
    if (claim && (!worst || claim->price > worst->price)) worst = std::move(claim);
  }
  if (!worst) return {};
  worst->kind = Kind::kUneven;
  worst->state = JobState::kSlow;
  return {*worst};
}

}  // namespace hangscope
