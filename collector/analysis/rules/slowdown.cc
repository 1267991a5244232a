// `slowdown`: the job's steps have become longer, and have stayed so. Its cause is whatever has
// gained the time. Only the rule on stragglers says whether that is a rank's fault.
#include <algorithm>
#include <cmath>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

struct Change {
  Rank rank;
  Spell before;
  Spell after;

  // In seconds a step, of something that is a share of the time.
  double GainOf(const auto& share) const {
    return share(after.workload) * after.workload.step_seconds -
           share(before.workload) * before.workload.step_seconds;
  }
};

// Of the ranks together.
struct Pool {
  SpotShares shares;
  double step_seconds = 0;
  double starved = 0;
  double samples = 0;

  void Add(const Spell& spell, size_t ranks) {
    AddShares(spell.workload.spots, 1 / static_cast<double>(ranks), shares);
    step_seconds += spell.workload.step_seconds / static_cast<double>(ranks);
    starved += spell.workload.starved / static_cast<double>(ranks);
    samples += spell.samples;
  }
  double Variance(double share) const { return std::max(share * (1 - share), 0.01) / samples; }
};

// Of the share of the time that is spent in the function that gained most.
struct Growth {
  double was = 0;
  double is = 0;
  double noise = 0;
  double of_starving = 1;  // the factor by which the share spent waiting for a core has grown

  bool Beyond(double factor) const { return is - factor * was > 3 * noise; }
};

Growth FindFunction(std::span<const Change> changes, double added, SlowdownDetail& detail) {
  // The others have only come to wait for these.
  std::vector<const Change*> gainers;
  for (const Change& change : changes) {
    if (change.GainOf([](const Workload& its) { return 1 - its.waiting; }) >= added / 2)
      gainers.push_back(&change);
  }
  if (gainers.empty()) {
    detail.cause = SlowdownDetail::kCommunication;
    return {};
  }
  Pool before;
  Pool after;
  for (const Change* change : gainers) {
    before.Add(change->before, gainers.size());
    after.Add(change->after, gainers.size());
  }
  SpotShares gains;
  AddShares(after.shares, after.step_seconds, gains);
  AddShares(before.shares, -before.step_seconds, gains);
  const LineShare gained = GreatestFunction(gains);
  const double was = ShareOfFunction(before.shares, gained.line);
  const double is = ShareOfFunction(after.shares, gained.line);
  const double noise = std::sqrt(before.Variance(was) + after.Variance(is));
  if (gained.share < std::max(added / 2, 2.5 * noise * after.step_seconds)) return {};
  detail.cause = SlowdownDetail::kFunction;
  detail.gained = gained;
  detail.gained.share = std::min(gained.share, added);
  for (const Change& change : changes) {
    const auto share = [&](const Workload& its) { return ShareOfFunction(its.spots, gained.line); };
    if (change.GainOf(share) >= added / 4) detail.ranks.Add(change.rank);
  }
  return {was, is, noise, std::max(after.starved / std::max(before.starved, 0.01), 1.0)};
}

SlowdownDetail Explain(const Trend& trend, bool on_gpus) {
  constexpr double kLeastForeignCores = 0.25;
  SlowdownDetail detail{*trend.slowdown, trend.first_rank};
  const double added = detail.change.step_seconds - detail.change.step_seconds_before;
  std::vector<Change> changes;
  std::vector<std::pair<Rank, double>> waits;  // for a core, more in each step
  RankSet with_neighbour;
  for (const StepHistory& history : trend.histories) {
    Change change{history.rank,
                  SpellOf(history, detail.change.compared_from_ns, detail.change.since_ns),
                  SpellOf(history, detail.change.since_ns, INT64_MAX)};
    if (change.before.steps == 0 || change.after.steps == 0) continue;
    detail.asked.Add(history.rank);
    const double wait = change.GainOf([](const Workload& its) { return its.starved; });
    const double foreign = change.after.foreign_cores - change.before.foreign_cores;
    waits.emplace_back(history.rank, wait);
    if (foreign >= kLeastForeignCores) with_neighbour.Add(history.rank);
    detail.starved_seconds = std::max(detail.starved_seconds, wait);
    detail.foreign_cores = std::max(detail.foreign_cores, foreign);
    if (change.before.samples > 0 && change.after.samples > 0) changes.push_back(std::move(change));
  }
  const Growth growth = changes.empty() ? Growth() : FindFunction(changes, added, detail);
  const double gain = detail.cause == SlowdownDetail::kFunction ? detail.gained.share : added;
  RankSet starved;
  for (const auto& [rank, wait] : waits) {
    // A host that waits for its GPU may go without a core at no cost.
    if (wait >= gain * (on_gpus ? 0.75 : 0.25)) starved.Add(rank);
  }
  // Whatever computes takes longer on a core that it must share, while sleeps do not. So its share
  // of the time grows too, though no faster than the wait for a core.
  const bool crowded = detail.starved_seconds >= 0.75 * gain && !growth.Beyond(growth.of_starving);
  const auto blame_cores = [&](SlowdownDetail::Cause cause, const RankSet& ranks) {
    detail.cause = cause;
    detail.ranks = ranks;
    detail.gained = {};
  };
  if (Overlap(starved, with_neighbour)) {
    blame_cores(SlowdownDetail::kNeighbour, starved & with_neighbour);
  } else if (crowded) {
    blame_cores(SlowdownDetail::kCrowding, starved);
  } else if (!growth.Beyond(1) && !on_gpus && detail.foreign_cores >= 2 * kLeastForeignCores) {
    blame_cores(SlowdownDetail::kNeighbour, with_neighbour);
  }
  return detail;
}

}  // namespace

std::vector<Claim> FindSlowdowns(const Facts& facts, const WaitGraph&) {
  std::vector<Claim> claims;
  if (!facts.compared) return claims;
  for (const Trend& trend : facts.trends) {
    if (!trend.slowdown) continue;
    const SlowdownDetail detail = Explain(trend, facts.UsesGpus());
    claims.push_back({.kind = Kind::kSlowdown,
                      .state = JobState::kSlow,
                      .where = PlaceOf(detail.gained),
                      .detail = detail,
                      .price = 1 - detail.change.step_seconds_before / detail.change.step_seconds});
  }
  return claims;
}

}  // namespace hangscope
