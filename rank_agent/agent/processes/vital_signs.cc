#include "rank_agent/agent/processes/vital_signs.h"

#include <sys/wait.h>

#include <utility>

#include "schemas/base/system.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Longer than schedulers wait before they kill. A job that ignores the signal is watched again.
constexpr auto kEndingTakes = 5min;
constexpr auto kBetweenMeasures = 900ms;

std::string OutOfMemoryKills() {
  const std::string counters = ReadFile("/proc/vmstat", 1 << 16).value_or("");
  const size_t at = counters.find("oom_kill ");
  return at == std::string::npos ? "" : counters.substr(at, counters.find('\n', at) - at);
}

}  // namespace

void VitalSigns::OnNews(const LauncherNews& news) {
  if (news.kind == LauncherNews::kAskedToEnd) asked_to_end_ = Clock::now();
  if (news.kind == LauncherNews::kJobEnded) job_ended_ = news;
}

void VitalSigns::Measure(RankInfo& info, ProbeLink* probe, bool scripted) {
  const Instant now = Clock::now();
  CountKills(now);
  History& history = histories_[info.rank];
  if (history.pid != info.pid) history = {info.pid};
  const probe::Vitals vitals = probe == nullptr ? probe::Vitals{} : probe->Vitals();
  if (now - history.measured >= kBetweenMeasures) {
    const bool asks = probe != nullptr && info.joined && info.state == RankState::kAlive;
    const auto progress = asks ? probe->Progress() : std::nullopt;
    const bool reports = history.pace.KeptUp(vitals.reports, now);
    // One whose progress cannot be read may well be making some.
    history.idle = !reports && (!asks || (progress && progress == history.progress));
    if (progress) history.progress = progress;
    history.measured = now;
  }
  info.idle = history.idle;
  info.pausing = Nanoseconds(now.time_since_epoch()) < vitals.pause_end_ns;
  info.asked_to_end = asked_to_end_ && now - *asked_to_end_ < kEndingTakes;

  std::optional<Ending> ending = EndingOf(info, probe);
  if (ending && history.last_ending) {
    ending->time_ns = history.last_ending->time_ns;
    ending->out_of_memory = history.last_ending->out_of_memory;
    if (!ending->announced &&
        (history.last_ending->signal != 0 || history.last_ending->exit_code >= 0))
      ending->cause_ns = history.last_ending->cause_ns;
  }
  if (ending && ending->signal == SIGKILL &&
      (!history.last_ending || history.last_ending->signal != SIGKILL))
    ending->out_of_memory = OutOfMemoryKills() != earlier_kills_;
  info.ending = history.last_ending = ending;
  // A script may try a command and go on, so that counts only once the whole job has failed.
  if (ending && scripted && !info.joined && job_ended_.value_or(LauncherNews{}).wait_status == 0)
    info.ending = {.time_ns = ending->time_ns, .announced = ending->announced};
}

// The count rises as the victim is chosen, and a large process then takes seconds to die.
void VitalSigns::CountKills(Instant now) {
  if (now - kills_counted_ < 15s) return;
  earlier_kills_ = std::exchange(kills_, OutOfMemoryKills());
  if (std::exchange(kills_counted_, now) == Instant()) earlier_kills_ = kills_;
}

std::optional<Ending> VitalSigns::EndingOf(const RankInfo& info, ProbeLink* probe) {
  std::optional<Ending> ending = probe == nullptr ? std::nullopt : probe->Farewell();
  std::optional<int> status = probe == nullptr ? std::nullopt : probe->WaitStatus();
  if (job_ended_ && job_ended_->job == info.pid) status = job_ended_->wait_status;
  if (!ending && (status || info.state == RankState::kExited)) ending = {WallNs()};
  // What it announced is the cause, even if its launcher then ended it.
  if (!status || ending->announced) return ending;
  ending->cause_ns = WallNs();
  if (WIFSIGNALED(*status)) ending->signal = WTERMSIG(*status);
  if (WIFEXITED(*status)) ending->exit_code = WEXITSTATUS(*status);
  return ending;
}

}  // namespace hangscope
