#include "collector/analysis/sources/trend.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "collector/analysis/sources/spot_shares.h"

namespace hangscope {
namespace {

constexpr double kLeastSpellSeconds = 20;
constexpr size_t kLeastSpans = 4;

// An agent takes 5, or as few as 1 where they cost more. Uneven gaps make 5 worth only 4.
double SamplesASecond(const Timeline& recent) {
  double seconds = 0;
  for (const SpotSample& sample : recent.samples) seconds += sample.seconds;
  return seconds > 0 ? std::min(static_cast<double>(recent.samples.size()) / seconds, 4.0) : 4;
}

struct Point {
  const StepSpan* span;
  double step_seconds;
};

bool IsOfTraining(const StepHistory& history, const StepSpan& span) {
  return span.rounds > 0 && span.round_seconds > 0 && ShareOf(history, span, IsBreak) <= 0.5 &&
         span.pattern == history.spans.back().pattern;
}

// The last span is open, and may hold a single step.
std::vector<Point> PointsOf(const StepHistory& history) {
  std::vector<Point> points;
  for (const StepSpan& span : history.spans) {
    if (&span != &history.spans.back() && IsOfTraining(history, span))
      points.push_back({&span, StepSecondsOf(history, span)});
  }
  return points;
}

double Median(std::span<const Point> points) {
  std::vector<double> times(points.size());
  std::ranges::transform(points, times.begin(), &Point::step_seconds);
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return *middle;
}

double MeanLog(std::span<const Point> points) {
  double sum = 0;
  for (const Point& point : points) sum += std::log(point.step_seconds);
  return sum / static_cast<double>(points.size());
}

double SecondsIn(std::span<const Point> points) {
  double sum = 0;
  for (const Point& point : points) sum += point.span->round_seconds;
  return sum;
}

double ShareAbove(std::span<const Point> points, double level) {
  const auto above = [&](const Point& point) { return point.step_seconds > level; };
  return static_cast<double>(std::ranges::count_if(points, above)) /
         static_cast<double>(points.size());
}

double LatestOf(std::span<const Point> points) {
  return Median(points.last(std::min<size_t>(points.size(), 3)));
}

// A job that is in a break, or has hung, has no pace.
bool GoesOn(const StepHistory& history, std::span<const Point> points) {
  return !points.empty() && static_cast<double>(history.taken_ns - history.last_round_ns) / 1e9 <
                                3 * LatestOf(points) + 5;
}

// The point that best divides faster steps from slower ones, if it divides them clearly. A job that
// has often been as slow before is only in another of its moods.
std::optional<Slowdown> SlowdownOf(const StepHistory& history) {
  constexpr size_t kSpansCompared = 48;
  constexpr double kLeastSeconds = 30;
  // After that it is the job's own pace, as when its batches have been made larger.
  constexpr double kMostSeconds = 6 * 3600;
  const std::vector<Point> points = PointsOf(history);
  if (!GoesOn(history, points)) return std::nullopt;
  std::optional<Slowdown> found;
  double best = 0;
  int64_t rounds_since = history.spans.back().rounds;
  for (size_t onset = points.size() - 1; onset >= kLeastSpans; --onset) {
    const auto after = std::span(points).subspan(onset);
    const auto before = std::span(points).first(onset).last(std::min(onset, kSpansCompared));
    rounds_since += after.front().span->rounds;
    const int64_t since_ns = after.front().span->begin_ns;
    const double seconds = static_cast<double>(history.taken_ns - since_ns) / 1e9;
    if (seconds > kMostSeconds) break;
    const double score =
        (MeanLog(after) - MeanLog(before)) / std::sqrt(1.0 / static_cast<double>(after.size()) +
                                                       1.0 / static_cast<double>(before.size()));
    if (score <= best) continue;
    const double fast = Median(before);
    const double slow = Median(after);
    const double between = std::sqrt(fast * slow);
    if (slow < kLeastSlowdown * fast || LatestOf(points) < between ||
        ShareAbove(after, between) < 0.85 || ShareAbove(before, between) > 0.25)
      continue;
    // An earlier point that is merely long enough ago would be a wrong onset.
    best = score;
    found.reset();
    if (after.size() > kLeastSpans && SecondsIn(after) >= kLeastSeconds &&
        SecondsIn(before) >= kLeastSpellSeconds) {
      found = {before.front().span->begin_ns,
               since_ns,
               std::max<int64_t>(history.step - rounds_since / history.rounds_per_step, 0),
               seconds,
               fast,
               slow};
    }
  }
  return found;
}

// Evaluation or checkpoints have become more frequent, perhaps on one rank for which the rest wait.
bool IsDueToBreaks(const Slowdown& change, const StepHistory& history) {
  const auto seconds = [&](int64_t begin_ns, int64_t end_ns) {
    const Workload workload = SpellOf(history, begin_ns, end_ns).workload;
    return ShareOfBreaks(workload.spots) * workload.step_seconds;
  };
  const bool only_breaks = SpellOf(history, change.since_ns, INT64_MAX).steps == 0 &&
                           history.last_round_ns > change.since_ns;
  return only_breaks ||
         seconds(change.since_ns, INT64_MAX) - seconds(change.compared_from_ns, change.since_ns) >
             (change.step_seconds - change.step_seconds_before) / 2;
}

std::optional<Trend> TrendOf(std::span<const StepHistory> histories, Rank first_rank) {
  Trend trend{.histories = histories, .first_rank = first_rank, .step = INT64_MAX};
  std::vector<Point> paces;
  std::vector<Slowdown> slowdowns;
  for (const StepHistory& history : histories) {
    if (history.last_round_ns == 0 || history.spans.empty()) continue;
    trend.step = std::min(trend.step, history.step);
    trend.reported |= history.reported;
    const std::vector<Point> points = PointsOf(history);
    const double pace =
        points.empty() ? StepSecondsOf(history, history.spans.back()) : LatestOf(points);
    if (pace > 0) paces.push_back({nullptr, pace});
    if (const auto slowdown = SlowdownOf(history)) slowdowns.push_back(*slowdown);
    if (const auto spell = LatestSpellOf(history))
      trend.lost_share =
          std::max(trend.lost_share, spell->workload.waiting + spell->workload.collecting);
  }
  if (trend.step == INT64_MAX) return std::nullopt;
  if (!paces.empty()) trend.step_seconds = Median(paces);
  std::ranges::sort(slowdowns, {}, &Slowdown::since_ns);
  if (2 * slowdowns.size() <= paces.size()) return trend;
  const Slowdown& change = slowdowns[slowdowns.size() / 2];
  if (std::ranges::none_of(histories, std::bind_front(IsDueToBreaks, change)))
    trend.slowdown = change;
  return trend;
}

}  // namespace

double StepSecondsOf(const StepHistory& history, const StepSpan& span) {
  return span.rounds <= 0
             ? 0
             : span.round_seconds * history.rounds_per_step / static_cast<double>(span.rounds);
}

Spell SpellOf(const StepHistory& history, int64_t begin_ns, int64_t end_ns) {
  Spell spell;
  Workload& workload = spell.workload;
  SpotShares times;
  double sampled = 0;
  double whole = 0;
  for (const StepSpan& span : history.spans) {
    const int64_t middle_ns = span.begin_ns + (span.end_ns - span.begin_ns) / 2;
    if (middle_ns < begin_ns || middle_ns >= end_ns || !IsOfTraining(history, span)) continue;
    whole += span.Seconds();
    workload.seconds += span.round_seconds;
    workload.starved += span.starved_seconds;
    spell.foreign_cores += span.foreign_seconds;
    spell.steps += static_cast<double>(span.rounds) / history.rounds_per_step;
    for (const SpotTime& time : span.times) {
      times[history.recent.spots[time.spot]] += time.in_steps;
      sampled += time.in_steps;
    }
  }
  if (!(whole > 0)) return {};
  workload.step_seconds = workload.seconds / spell.steps;
  workload.starved /= whole;
  spell.foreign_cores /= whole;
  if (sampled > 0 && std::isfinite(sampled)) {
    spell.samples = SamplesASecond(history.recent) * sampled;
    AddShares(times, 1 / sampled, workload.spots);
  }
  AddUp(spell.samples, workload);
  return spell;
}

std::optional<Spell> LatestSpellOf(const StepHistory& history) {
  constexpr size_t kMostSpans = 8;
  const std::vector<Point> points = PointsOf(history);
  if (points.size() < kLeastSpans || !GoesOn(history, points)) return std::nullopt;
  const Point& first = points[points.size() - std::min(points.size(), kMostSpans)];
  Spell spell = SpellOf(history, first.span->begin_ns, INT64_MAX);
  return spell.workload.seconds >= kLeastSpellSeconds ? std::optional(std::move(spell))
                                                      : std::nullopt;
}

std::vector<Trend> TrendsOf(std::span<const StepHistory> histories, const Worlds& worlds) {
  std::vector<Trend> trends;
  while (!histories.empty()) {
    const World* world = WorldOf(worlds, histories.front().rank);
    const auto end = std::ranges::find_if(
        histories, [&](const StepHistory& one) { return WorldOf(worlds, one.rank) != world; });
    if (auto trend = TrendOf({histories.begin(), end}, world == nullptr ? 0 : world->first))
      trends.push_back(*trend);
    histories = {end, histories.end()};
  }
  return trends;
}

}  // namespace hangscope
