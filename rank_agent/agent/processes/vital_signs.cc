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

int64_t OutOfMemoryKills() {
  constexpr std::string_view kName = "oom_kill ";
  const std::string counters = ReadFile("/proc/vmstat", 1 << 16).value_or("");
  const size_t at = counters.find(kName);
  return at == std::string::npos ? 0 : std::strtoll(&counters[at + kName.size()], nullptr, 10);
}

}  // namespace

void VitalSigns::OnNews(const LauncherNews& news) {
  if (news.kind == LauncherNews::kAskedToEnd) asked_to_end_ns_ = news.time_ns;
  if (news.kind == LauncherNews::kJobEnded) job_failed_ = news.wait_status != 0;
  if (news.pid != 0) ends_[news.pid] = news;
}

void VitalSigns::Measure(ProcessInfo& info, ProbeLink* probe, bool scripted) {
  const Instant now = Clock::now();
  CountKills(now);
  History& history =
      histories_.try_emplace(info.slot, History{.last_ending = info.ending}).first->second;
  if (now - history.measured >= kBetweenMeasures) {
    const bool asks = probe != nullptr && info.joined && info.state == ProcessState::kAlive;
    const auto progress = asks ? probe->Progress() : std::nullopt;
    const bool reports =
        history.pace.KeptUp(probe == nullptr ? 0 : probe->Logs().reports.load(), now);
    // One whose progress cannot be read may well be making some.
    history.idle = !reports && (!asks || (progress && progress == history.progress));
    if (progress) history.progress = progress;
    history.measured = now;
  }
  info.idle = history.idle;
  info.pausing =
      probe != nullptr && Nanoseconds(now.time_since_epoch()) < probe->Logs().pause_end_ns;
  info.asked_to_end = WallNs() - asked_to_end_ns_ < Nanoseconds(kEndingTakes);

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
  if (ending && scripted && !info.joined && !job_failed_)
    info.ending = {.time_ns = ending->time_ns, .announced = ending->announced};
}

// The count rises as the victim is chosen, and a large process then takes seconds to die.
void VitalSigns::CountKills(Instant now) {
  if (now - kills_counted_ < 15s) return;
  earlier_kills_ = std::exchange(kills_, OutOfMemoryKills());
  if (earlier_kills_ < 0) earlier_kills_ = kills_;
  kills_counted_ = now;
}

std::optional<Ending> VitalSigns::EndingOf(const ProcessInfo& info, ProbeLink* probe) {
  // Without a probe, it is what an agent before us knew.
  std::optional<Ending> ending = probe == nullptr ? info.ending : probe->Farewell();
  std::optional<int> status = probe == nullptr ? std::nullopt : probe->WaitStatus();
  int64_t time_ns = WallNs();
  // Or it is of an earlier process with this pid.
  if (const auto end = ends_.find(info.pid);
      end != ends_.end() &&
      (info.Exited() || end->second.time_ns > info.memberships.front().since_ns)) {
    status = end->second.wait_status;
    time_ns = end->second.time_ns;
  }
  if (!ending && (status || info.Exited())) ending = {time_ns};
  // What it announced is the cause, even if its launcher then ended it.
  if (!status || ending->announced) return ending;
  ending->cause_ns = time_ns;
  if (WIFSIGNALED(*status)) ending->signal = WTERMSIG(*status);
  if (WIFEXITED(*status)) ending->exit_code = WEXITSTATUS(*status);
  return ending;
}

}  // namespace hangscope
