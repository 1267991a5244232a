#include "collector/web/job_board.h"

#include <algorithm>
#include <utility>

#include "collector/report/steps_report.h"
#include "collector/report/views/views.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostSamples = 7200;

std::vector<double> WaitSeconds(const Facts& facts) {
  std::vector<double> seconds;
  for (const Rank rank : facts.all_ranks.ToVector()) {
    if (!facts.waits.of_rank.Any(rank)) continue;
    const auto first = facts.FirstEntryOf(rank);
    seconds.push_back(first ? facts[rank].AgeOf(first->entered_ns) : facts[rank].still_seconds);
  }
  std::ranges::sort(seconds);
  return seconds;
}

}  // namespace

Situation JobBoard::Ask(bool fresh) {
  const std::lock_guard lock(mutex_);
  // One from before the monitor stopped looking would be stale. A job that is gone keeps its last.
  if (situation_.connected &&
      Clock::now() > std::exchange(asked_at_, Clock::now()) + kAttentionSpan)
    situation_.picture.reset();
  question_ = {fresh || (question_ && question_->fresh) || !situation_.picture};
  return situation_;
}

Situation JobBoard::AwaitVerdict(bool fresh, Duration patience) {
  const Situation before = Ask(fresh);
  Await([](const Situation& now) { return now.roster_id != 0; }, 1s);
  return Await(
      [&](const Situation& now) {
        return !now.connected || now.pulse.world_size == 0 ||
               (now.picture && (!fresh || now.picture != before.picture));
      },
      patience);
}

std::optional<Question> JobBoard::TakeQuestion() {
  const std::lock_guard lock(mutex_);
  return std::exchange(question_, {});
}

Situation JobBoard::Now() const {
  const std::lock_guard lock(mutex_);
  return situation_;
}

Situation JobBoard::Await(const std::function<bool(const Situation&)>& ready,
                          Duration patience) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return ready(situation_); });
  return situation_;
}

std::vector<ProgressSample> JobBoard::SamplesAfter(int64_t time_ms) const {
  const std::lock_guard lock(mutex_);
  return {std::ranges::upper_bound(samples_, time_ms, {}, &ProgressSample::time_ms),
          samples_.end()};
}

void JobBoard::OnVerdict(const Snapshot& snapshot, const Verdict& verdict) {
  const Diagnosis diagnosis = InWords(snapshot, verdict);
  auto picture = std::make_shared<Picture>(
      Picture{WallNs() / 1'000'000, Clock::now(), diagnosis,
              Serialise(PictureView(snapshot.looks.back(), *verdict.facts, diagnosis)),
              WaitSeconds(*verdict.facts)});
  const std::lock_guard lock(mutex_);
  situation_.picture = std::move(picture);
  OnChange();
}

void JobBoard::OnTrends(std::span<const Trend> trends, const Worlds& worlds) {
  const Naming naming(worlds);
  std::shared_ptr<LatestSteps> steps;
  if (!trends.empty()) {
    const Trend& trend = trends.front();
    steps.reset(new LatestSteps{WallNs() / 1'000'000, Serialise(StepsView(trends)), trend.step,
                                trend.step_seconds});
    if (trend.slowdown)
      steps->slowdown = trend.slowdown->step_seconds / trend.slowdown->step_seconds_before;
    for (const auto& [rank, share] : SharesOfWaiting(trend.histories))
      steps->waiting[rank - trend.first_rank] = share;
  }
  const std::lock_guard lock(mutex_);
  situation_.steps = std::move(steps);
}

void JobBoard::OnLost(const std::string& problem) {
  const std::lock_guard lock(mutex_);
  situation_.connected = false;
  situation_.problem = problem;
  OnChange();
}

void JobBoard::OnPulse(const Pulse& pulse) {
  const std::lock_guard lock(mutex_);
  const Pulse before = std::exchange(situation_.pulse, pulse);
  // A verdict is about processes, and must not pass to those that take their numbers.
  const bool afresh = !situation_.connected || pulse.job != before.job ||
                      !KeepRanks(before.worlds, pulse.worlds) || pulse.Succeeds(before);
  if (afresh) {
    situation_.picture.reset();
    situation_.steps.reset();
  }
  if (afresh || pulse.Known() != before.Known() || pulse.worlds != before.worlds)
    situation_.roster_id = WallNs() / 1'000'000;
  situation_.connected = true;
  situation_.problem.clear();
  OnChange();
}

void JobBoard::OnChange() {
  static const Diagnosis kNoVerdict;
  Situation& now = situation_;
  const Diagnosis& diagnosis = now.picture ? now.picture->diagnosis : kNoVerdict;
  now.states = StatesOf(now.pulse, diagnosis);
  const size_t running = RanksIn(now.states, "running").size();
  if (now.connected && running > 0) {
    now.last_progress = Clock::now();
  } else if (diagnosis.state == JobState::kHung) {
    // The hang may be older than we are.
    now.last_progress = std::min(
        now.last_progress, now.picture->taken - FromSeconds(diagnosis.findings.front().seconds));
  }

  ProgressSample sample{WallNs() / 1'000'000, "disconnected"};
  if (now.connected) {
    sample = {sample.time_ms, now.picture ? NameOf(diagnosis.state) : "unwatched", running,
              RanksIn(now.states, "waiting").size(), static_cast<size_t>(now.pulse.world_size)};
  }
  const auto content = [](const ProgressSample& one) {
    return std::tuple(one.state, one.running, one.waiting, one.ranks);
  };
  if (samples_.empty() || content(samples_.back()) != content(sample)) {
    if (!samples_.empty()) sample.time_ms = std::max(sample.time_ms, samples_.back().time_ms + 1);
    samples_.push_back(sample);
    if (samples_.size() > kMostSamples) samples_.pop_front();
  }
  changed_.notify_all();
}

}  // namespace hangscope
