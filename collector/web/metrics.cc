#include "collector/web/metrics.h"

#include <fmt/core.h>

namespace hangscope {
namespace {

class Gauges {
 public:
  void Begin(std::string_view name, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP hangscope_{0} {1}\n# TYPE hangscope_{0} gauge\n", name, help);
  }
  void Add(std::string_view name, std::string_view help, double value) {
    Begin(name, help);
    text += fmt::format("hangscope_{} {}\n", name, value);
  }
  void AddWith(std::string_view label, const auto& which, auto value) {
    text += fmt::format("hangscope_{}{{{}=\"{}\"}} {}\n", name_, label, which, value);
  }

  std::string text;

 private:
  std::string_view name_;
};

}  // namespace

std::string MetricsText(const Situation& now) {
  Gauges gauges;
  gauges.Add("connected", "1 while the job's broker is heard.", now.connected ? 1 : 0);
  gauges.Begin("job_state", "1 for the state that the verdict gives.");
  for (const JobState state : kJobStates)
    gauges.AddWith("state", NameOf(state), state == now.State() ? 1 : 0);
  gauges.Add("seconds_since_progress", "Seconds since any rank was seen to make progress.",
             Seconds(Clock::now() - now.last_progress));
  gauges.Add("world_size", "Ranks in the job.", now.pulse.world_size);
  gauges.Begin("ranks", "Ranks in each state.");
  for (const auto& [state, ranks] : now.states) gauges.AddWith("state", state, ranks.size());

  const std::vector<double> none;
  const std::vector<double>& waits = now.picture ? now.picture->wait_seconds : none;
  gauges.Add("longest_wait_seconds", "The longest wait of a rank for others, at the last look.",
             waits.empty() ? 0 : waits.back());
  gauges.Add("median_wait_seconds", "The median wait of the ranks that waited at the last look.",
             waits.empty() ? 0 : waits[waits.size() / 2]);
  if (now.picture) {
    gauges.Add("verdict_age_seconds", "Seconds since the last look.",
               Seconds(Clock::now() - now.picture->taken));
  }
  if (const LatestSteps* steps = now.connected ? now.steps.get() : nullptr) {
    gauges.Add("step", "The step that the job has reached.", static_cast<double>(steps->step));
    if (steps->step_seconds > 0)
      gauges.Add("step_seconds", "The time of a step of late, without breaks.",
                 steps->step_seconds);
    gauges.Add("slowdown_ratio", "That time against the one before a slowdown; 1 without any.",
               steps->slowdown);
    gauges.Begin("waiting_ratio",
                 "The share of its steps for which a rank has lately waited for others.");
    for (const auto& [rank, share] : steps->waiting) gauges.AddWith("rank", rank, share);
  }
  return gauges.text;
}

}  // namespace hangscope
