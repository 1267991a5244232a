#include "rank_agent/agent/history/step_ledger.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hangscope {
namespace {

constexpr double kLeastSpanSeconds = 5;
constexpr int64_t kOftenNs = 5'000'000'000;
constexpr size_t kRoundsCompared = 16;

void AddTime(const SpotTime& time, StepSpan& span) {
  const auto found = std::ranges::find(span.times, time.spot, &SpotTime::spot);
  if (found == span.times.end()) return span.times.push_back(time);
  found->in_steps += time.in_steps;
  found->in_breaks += time.in_breaks;
}

void Append(const StepSpan& later, StepSpan& span) {
  span.end_ns = later.end_ns;
  if (span.pattern != later.pattern) span.pattern = 0;
  span.rounds += later.rounds;
  span.round_seconds += later.round_seconds;
  span.starved_seconds += later.starved_seconds;
  span.foreign_seconds += later.foreign_seconds;
  for (const SpotTime& time : later.times) AddTime(time, span);
}

}  // namespace

uint32_t StepLedger::Intern(Spot spot) {
  if (spots_.size() >= kMostSpots && !spot_ids_.contains(spot)) spot.line = {};
  const auto [entry, added] = spot_ids_.try_emplace(spot, spots_.size());
  if (added) spots_.push_back(std::move(spot));
  return entry->second;
}

void StepLedger::AddSample(const SpotSample& sample) {
  if (untaken_ == kRecentSamples) TakeSamples(sample.time_ns, rounds_);
  if (recent_.size() == kRecentSamples) recent_.pop_front();
  recent_.push_back(sample);
  ++untaken_;
}

void StepLedger::AddLoad(float starved_seconds, float foreign_seconds) {
  if (open_.begin_ns == 0) return;
  open_.starved_seconds += starved_seconds;
  open_.foreign_seconds += foreign_seconds;
}

void StepLedger::AddRounds(std::span<const RoundEnd> ends, uint32_t pattern, int64_t total) {
  // Rounds of another pattern were counted otherwise. If these go back over them, they were wrong.
  if (pattern != open_.pattern && !ends.empty()) {
    turns_ = {};
    last_rounds_.clear();
    if (ends.front().time_ns <= open_.end_ns) {
      spans_.clear();
      open_ = {};
      long_round_ns_ = 0;
      untaken_ = recent_.size();
    }
  }
  rounds_ = total;
  for (const RoundEnd& end : ends) rounds_ -= end.rounds;
  for (const RoundEnd& end : ends) {
    TakeSamples(end.time_ns, rounds_);
    EndRound(end, pattern);
    rounds_ += end.rounds;
  }
  TakeSamples(INT64_MAX, rounds_);
}

void StepLedger::TakeSamples(int64_t until_ns, int64_t rounds) {
  for (; untaken_ > 0; --untaken_) {
    const SpotSample& sample = recent_[recent_.size() - untaken_];
    if (sample.time_ns > until_ns) return;
    in_round_[sample.spot] += sample.seconds;
    if (spots_[sample.spot].phase == Phase::kOptimizer) turns_.Saw(rounds);
  }
}

// What has happened thrice of late is the job's pace, however slow.
bool StepLedger::IsLong(double seconds) const {
  constexpr double kLeastBreakSeconds = 0.25;
  return seconds > kLeastBreakSeconds && last_rounds_.size() >= 3 &&
         std::ranges::count_if(last_rounds_, [&](double earlier) {
           return seconds <= 2 * earlier + kLeastBreakSeconds;
         }) < 3;
}

// A clock that was set back must not put what came earlier in the future.
void StepLedger::SetBack(int64_t by_ns) {
  for (StepSpan& span : spans_) {
    span.begin_ns -= by_ns;
    span.end_ns -= by_ns;
  }
  for (int64_t* time : {&started_ns_, &long_round_ns_, &open_.begin_ns, &open_.end_ns})
    *time -= by_ns;
}

void StepLedger::EndRound(const RoundEnd& end, uint32_t pattern) {
  const Tally sampled = std::exchange(in_round_, {});
  if (open_.begin_ns == 0) {
    open_ = {end.time_ns, end.time_ns, pattern};
    return;
  }
  const double seconds = static_cast<double>(end.time_ns - open_.end_ns) / 1e9;
  if (seconds < -kLeastSpanSeconds) SetBack(open_.end_ns - end.time_ns);
  if (seconds <= 0) return;
  if (pattern != open_.pattern) {
    if (open_.rounds > 0) Close();
    open_.pattern = pattern;
  }
  const auto rounds = static_cast<double>(end.rounds);
  // Breaks are rare. A host that runs ahead of its GPU waits for it at every few steps.
  const bool is_long = IsLong(seconds / rounds);
  const bool waits_often = open_.end_ns - long_round_ns_ < kOftenNs;
  const bool is_break = is_long && !waits_often;
  if (is_long) long_round_ns_ = end.time_ns;
  open_.end_ns = end.time_ns;
  open_.rounds += end.rounds;
  // A break holds a usual round too.
  if (!is_long) usual_seconds_ = seconds / rounds;
  open_.round_seconds += is_break ? rounds * usual_seconds_ : seconds;
  for (const auto& [spot, time] : sampled)
    AddTime({spot, is_break ? 0 : time, is_break ? time : 0}, open_);
  if (last_rounds_.size() == kRoundsCompared) last_rounds_.pop_front();
  last_rounds_.push_back(seconds / rounds);
  if (open_.Seconds() >= kLeastSpanSeconds && (is_long || !waits_often)) Close();
}

// The two that are shortest for their age become one, so a span's length grows with its age.
void StepLedger::Close() {
  Trim(open_);
  spans_.push_back(std::exchange(open_, {open_.end_ns, open_.end_ns, open_.pattern}));
  if (spans_.size() <= kMostSpans) return;
  const auto coarseness = [&](size_t i) {
    return (spans_[i].Seconds() + spans_[i + 1].Seconds()) /
           static_cast<double>(open_.end_ns - spans_[i + 1].begin_ns);
  };
  size_t finest = 0;
  for (size_t i = 1; i + 1 < spans_.size(); ++i) {
    if (coarseness(i) < coarseness(finest)) finest = i;
  }
  Append(spans_[finest + 1], spans_[finest]);
  Trim(spans_[finest]);
  spans_.erase(spans_.begin() + static_cast<ptrdiff_t>(finest) + 1);
}

void StepLedger::Trim(StepSpan& span) {
  if (span.times.size() <= kMostSpotsInSpan) return;
  std::vector<SpotTime> times = std::exchange(span.times, {});
  std::ranges::sort(times, {},
                    [](const SpotTime& time) { return -time.in_steps - time.in_breaks; });
  for (size_t i = 0; i < times.size(); ++i) {
    const Spot& spot = spots_[times[i].spot];
    if (i >= kMostSpotsInSpan) times[i].spot = Intern({spot.phase, spot.state});
    AddTime(times[i], span);
  }
  span.times.shrink_to_fit();
}

StepHistory StepLedger::Read(int64_t now_ns) const {
  StepHistory history{.started_ns = started_ns_,
                      .taken_ns = now_ns,
                      .last_round_ns = open_.end_ns,
                      .step = rounds_ / turns_.RoundsPerStep(),
                      .rounds_per_step = turns_.RoundsPerStep(),
                      .spans = spans_,
                      .recent = {spots_, {recent_.begin(), recent_.end()}}};
  StepSpan& last = history.spans.emplace_back(open_);
  last.end_ns = std::max(now_ns, last.end_ns);
  if (last.begin_ns == 0) last.begin_ns = last.end_ns;
  for (const auto& [spot, time] : in_round_) AddTime({spot, 0, time}, last);
  return history;
}

}  // namespace hangscope
