#include "collector/watchdog/stack_watch.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/sources/frames.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// The other kinds need no samples, so the Monitor reports them.
bool IsStuckByStacks(const Finding& finding) {
  return finding.state == JobState::kHung &&
         (finding.kind == Kind::kAbsent || finding.kind == Kind::kStalled);
}

}  // namespace

void StackWatch::OnPulse(const Pulse& pulse) {
  // Only records, or the job's own reports, show a rank as moving.
  has_records_ = has_records_ || !pulse.moving.empty();
  wanted_ = !has_records_ && pulse.world_size > 1 && pulse.failed.empty() && !pulse.asked_to_end &&
            !(pulse.idle - pulse.exited - pulse.stopped).empty();
}

bool StackWatch::SomeoneWaits() {
  const auto& looks = observer_.Seen().looks;
  return !looks.empty() && std::ranges::any_of(looks.back().stacks, [](const StackGroup& group) {
    return (InCommunication(group.frames) || InDeviceWait(group.frames)) &&
           !InInitProcessGroup(group.frames);
  });
}

StackWatch::Ruling StackWatch::Look() {
  // A longer one means that we were stopped, and saw nothing.
  constexpr double kLongestStep = 3;
  const Instant began = Clock::now();
  const bool samples = SomeoneWaits();
  if (samples) observer_.SampleUntil(began + 1s);
  observer_.Seen().waited_seconds = waited_;
  observer_.TakeLook();
  if (!observer_.Seen().looks.back().collectives.empty()) {
    has_records_ = true;
    wanted_ = false;
    return Ruling::kNothing;
  }

  const Diagnosis& verdict = observer_.Verdict();
  const bool in_doubt = !verdict.findings.empty() && verdict.state == JobState::kUnknown;
  const bool stuck = samples && verdict.state == JobState::kHung &&
                     std::ranges::all_of(verdict.findings, IsStuckByStacks);
  const bool as_before =
      stuck && verdict.Implicated() == implicated_ && verdict.findings.front().waiting == waiting_;
  implicated_ = stuck ? verdict.Implicated() : RankSet();
  waiting_ = stuck ? verdict.findings.front().waiting : RankSet();
  waited_ = as_before ? waited_ + std::min(Seconds(Clock::now() - began), kLongestStep) : 0;
  const bool follows_up = stuck || (!samples && SomeoneWaits());
  next_look_ = Clock::now() + (follows_up ? 0s : pause_);

  if (!as_before) {
    // Findings also waver when ranks answer late, or go unheard.
    if (stuck || in_doubt || !verdict.unanswered.empty() || !reported_) return Ruling::kNothing;
    reported_ = past_slow_limit_ = false;
    return Ruling::kRecovered;
  }
  if (waited_ >= hang_after_ && !std::exchange(reported_, true)) {
    observer_.Seen().waited_seconds = waited_;
    observer_.Rejudge();
    return Ruling::kIncident;
  }
  return reported_ && waited_ >= slow_limit_ && !std::exchange(past_slow_limit_, true)
             ? Ruling::kPastSlowLimit
             : Ruling::kNothing;
}

}  // namespace hangscope
