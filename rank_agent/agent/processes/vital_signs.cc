#include "rank_agent/agent/processes/vital_signs.h"

#include <sys/wait.h>

#include <utility>

#include "rank_agent/inspect/proc/counters.h"
#include "rank_agent/inspect/proc/process.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr auto kBetweenMeasures = 900ms;

bool IsBeingEnded(pid_t pid) {
  if (HasAnySignal(pid, "ShdPnd", {SIGHUP, SIGKILL, SIGTERM})) return true;
  const auto stat = ReadStat(pid);
  return !stat || stat->wait_status;
}

// A launcher such as torchrun ends all of its ranks in one go, so an only child tells nothing, and
// nor does a parent that may be in the middle of that.
bool EndsAlone(const LocalRank& rank, const std::map<Slot, LocalRank>& ranks) {
  bool has_siblings = false;
  for (const auto& [slot, other] : ranks) {
    const bool long_gone = other.info.Exited() && WallNs() - other.info.exited_ns > Nanoseconds(5s);
    if (slot == rank.info.slot || other.info.is_helper || long_gone) continue;
    // One that has announced an error has outlived it, and may only have been quicker to tell us.
    if ((other.info.ending && !other.info.ending->announced) || IsBeingEnded(other.info.pid))
      return false;
    has_siblings |= other.info.parent == rank.info.parent;
  }
  const char parents_state = ReadStat(rank.info.parent).value_or(ProcessStat{}).state;
  return rank.scripted || rank.info.parent == getppid() ||
         (has_siblings && (parents_state == 'S' || parents_state == 'T'));
}

// Ray ends its workers with SIGKILL or with a status of 1, as when their driver is done.
bool EndedByRay(const Ending& ending, ProbeLink* probe) {
  const auto ray = probe == nullptr ? std::nullopt : probe->Noted(&ProbeNotes::ray);
  return ray && ray->role != Role::kDriver && !ending.announced && !ending.out_of_memory &&
         (ending.signal == 0 || ending.signal == SIGKILL || ending.signal == SIGTERM);
}

}  // namespace

void VitalSigns::OnNews(const LauncherNews& news) {
  if (news.kind == LauncherNews::kAskedToEnd) asked_to_end_ns_ = news.time_ns;
  if (news.kind == LauncherNews::kJobEnded) job_failed_ = news.wait_status != 0;
  if (news.pid != 0) ends_[news.pid] = news;
}

void VitalSigns::Measure(LocalRank& rank, const std::map<Slot, LocalRank>& ranks) {
  ProcessInfo& info = rank.info;
  ProbeLink* probe = rank.probe.get();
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
    if (progress && !history.idle && !history.last_ending) history.moved_ns = WallNs();
    if (progress) history.progress = progress;
    history.measured = now;
  }
  info.idle = history.idle;
  info.pausing = probe != nullptr && probe->Pausing();

  std::optional<Ending> ending = EndingOf(info, probe);
  if (ending && history.last_ending) {
    ending->time_ns = history.last_ending->time_ns;
    ending->out_of_memory = history.last_ending->out_of_memory;
    ending->alone = history.last_ending->alone;
    if (!ending->announced &&
        (history.last_ending->signal != 0 || history.last_ending->exit_code >= 0))
      ending->cause_ns = history.last_ending->cause_ns;
  }
  if (ending && (!history.last_ending || history.last_ending->signal != ending->signal)) {
    ending->out_of_memory = ending->signal == SIGKILL && ReadOutOfMemoryKills() != earlier_kills_;
    ending->alone = (ending->signal == SIGTERM || ending->signal == SIGHUP) && info.joined &&
                    rank.InForce().size > 1 && EndsAlone(rank, ranks);
  }
  // A second signal does not undo what the first accounts for.
  history.excused = SignalAccountsFor(ending, history) ||
                    (history.excused && history.last_ending && history.last_ending->cause_ns != 0 &&
                     ending && ending->cause_ns == history.last_ending->cause_ns);
  info.asked_to_end = history.excused || (ending && EndedByRay(*ending, probe));
  info.ending = history.last_ending = ending;
  // A script may try a command and go on, so that counts only once the whole job has failed.
  if (ending && rank.scripted && !info.joined && !job_failed_)
    info.ending = {.time_ns = ending->time_ns, .announced = ending->announced};
}

// A job may take the signal for a notice, and train on. A crash is then a crash.
bool VitalSigns::SignalAccountsFor(const std::optional<Ending>& ending,
                                   const History& history) const {
  // Longer than schedulers wait before they kill.
  constexpr auto kEndingTakes = 5min;
  // A signal to a whole step may reach a rank before its launcher.
  constexpr auto kSpread = 300ms;
  const std::chrono::nanoseconds later(
      (ending && ending->cause_ns != 0 ? ending->cause_ns : WallNs()) - asked_to_end_ns_);
  if (later < -kSpread || later > kEndingTakes) return false;
  const bool outlived = later > 30s || history.moved_ns - asked_to_end_ns_ > Nanoseconds(1s);
  return !outlived || !ending || !(ending->announced || ending->out_of_memory) ||
         ending->Requested();
}

// The count rises as the victim is chosen, and a large process then takes seconds to die.
void VitalSigns::CountKills(Instant now) {
  if (now - kills_counted_ < 15s) return;
  earlier_kills_ = std::exchange(kills_, ReadOutOfMemoryKills());
  if (earlier_kills_ < 0) earlier_kills_ = kills_;
  kills_counted_ = now;
}

std::optional<Ending> VitalSigns::EndingOf(const ProcessInfo& info, ProbeLink* probe) {
  // Without a probe, it is what an agent before us knew.
  std::optional<Ending> ending = probe == nullptr ? info.ending : probe->Noted(&ProbeNotes::ending);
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
