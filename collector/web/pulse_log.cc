#include "collector/web/pulse_log.h"

#include <thread>

#include "collector/gather/live/job_roster.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostSamples = 7200;

}  // namespace

PulseLog::PulseLog(const ServeOptions& options) : options_(options) {
  std::thread([this] { Follow(); }).detach();
}

Situation PulseLog::Now() const {
  const std::lock_guard lock(mutex_);
  return situation_;
}

Situation PulseLog::Await(const std::function<bool(const Situation&)>& ready,
                          Duration patience) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return ready(situation_); });
  return situation_;
}

std::vector<ProgressSample> PulseLog::SamplesAfter(int64_t time_ms) const {
  const std::lock_guard lock(mutex_);
  return {std::ranges::upper_bound(samples_, time_ms, {}, &ProgressSample::time_ms),
          samples_.end()};
}

void PulseLog::SetPicture(std::shared_ptr<const Picture> picture) {
  const std::lock_guard lock(mutex_);
  situation_.picture = std::move(picture);
  OnChange();
}

void PulseLog::Follow() {
  for (Duration pause = 50ms;; pause = std::min<Duration>(2 * pause, 1s)) {
    try {
      PulseFeed feed(options_.broker, 2s);
      while (const auto pulse = feed.Next(Clock::now() + 10 * kHeartbeatInterval, {})) {
        if (!pulse->job.empty() && !pulse->IsOf(options_.launchers_job))
          throw Error("the broker at {} serves another job", options_.broker.ToString());
        OnPulse(*pulse);
      }
      throw Error("the broker at {} has fallen silent", options_.broker.ToString());
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex_);
      situation_.connected = false;
      situation_.problem = error.what();
      OnChange();
    }
    std::this_thread::sleep_for(pause);
  }
}

void PulseLog::OnPulse(const Pulse& pulse) {
  const std::lock_guard lock(mutex_);
  const Pulse before = std::exchange(situation_.pulse, pulse);
  // A verdict is about processes, and must not pass to those that take their numbers.
  const bool afresh = !situation_.connected || pulse.job != before.job ||
                      pulse.attempt != before.attempt || pulse.world != before.world;
  if (afresh) situation_.picture.reset();
  if (afresh || pulse.Known() != before.Known()) situation_.roster_id = WallNs() / 1'000'000;
  situation_.connected = true;
  situation_.problem.clear();
  ++situation_.pulse_count;
  OnChange();
}

void PulseLog::OnChange() {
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
