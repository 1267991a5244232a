#include "collector/watchdog/watchdog.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "collector/gather/live/observer.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/words/reasons.h"
#include "collector/watchdog/archive.h"
#include "collector/watchdog/blind_spots.h"
#include "collector/watchdog/incident_hook.h"
#include "collector/watchdog/job_log.h"
#include "collector/watchdog/monitor.h"
#include "collector/watchdog/stack_watch.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;
using Ruling = Monitor::Ruling;

constexpr IncidentStore::Limits kIncidentsKept{.first = 10, .latest = 40};
constexpr IncidentStore::Limits kSnapshotsKept{.latest = 5};

bool InputHasEnded(Duration patience) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, static_cast<int>(Milliseconds(patience))) > 0;
}

class Watchdog {
 public:
  explicit Watchdog(WatchOptions options) : options_(std::move(options)) {}

  bool Run() {
    constexpr auto kPatienceAlone = 10s;
    if (options_.launchers_job) std::thread([this] { LeaveIfIdle(); }).detach();
    std::optional<Instant> last_contact;
    for (Duration pause = 50ms; !Dismissed(); pause = std::min<Duration>(2 * pause, 1s)) {
      try {
        PulseFeed pulses(options_.broker, 2s);
        LiveJob job(options_.broker, {}, 2s);
        connected_ = true;
        Follow(pulses, job);
      } catch (const std::exception& error) {
        if (dynamic_cast<const Error*>(&error) == nullptr && !std::exchange(warned_, true))
          Remark(fmt::format("the watchdog failed ({}), and starts afresh", error.what()));
        observer_.reset();
        stack_watch_.reset();
        if (connected_.exchange(false)) last_contact = Clock::now();
        if (!options_.launchers_job && !last_contact) throw;
        if (!options_.launchers_job && Clock::now() - *last_contact > kPatienceAlone) break;
        std::this_thread::sleep_for(pause);
      }
    }
    if (hook_.valid()) hook_.wait();
    // A thread that is stuck in a hung file system would keep the job's log open past our exit.
    if (options_.launchers_job) dup2(STDOUT_FILENO, STDERR_FILENO);
    return had_incident_;
  }

 private:
  bool Dismissed() const { return options_.launchers_job && InputHasEnded(0s); }

  // Connecting can take seconds, and the launcher waits for us.
  void LeaveIfIdle() const {
    while (!InputHasEnded(1h)) {
    }
    while (connected_ || hooks_running_ > 0) std::this_thread::sleep_for(10ms);
    _exit(0);
  }

  // Returns when dismissed.
  void Follow(PulseFeed& pulses, LiveJob& job) {
    const std::vector<int> wake_on(options_.launchers_job ? 1 : 0, STDIN_FILENO);
    Afresh(job, false);
    bool ours = false;
    while (!Dismissed()) {
      if (const auto pulse = pulses.Next(Clock::now() + 100ms, wake_on)) {
        ours = IsOursToWatch(*pulse);
        if (ours) OnPulse(job, *pulse);
      }
      if (ours && monitor_->WantsLook(Clock::now())) Look(job);
      if (ours && stack_watch_->WantsLook()) LookAtStacks(job);
      if (ours && settings_.every && Clock::now() >= next_snapshot_) SaveSnapshot(job);
      if (to_terminate_ && hooks_running_ == 0) Terminate(job);
      for (const std::string& remark : monitor_->TakeRemarks()) Remark(remark);
    }
    // A request makes each agent look at its processes afresh. Our own has just been told the
    // status.
    if (job.Roster().WorldSize() == 0 || !IsOursToWatch(job.Roster().TakePulse())) return;
    job.SetTimeout(300ms);
    job.Ping();
    OnPulse(job, job.Roster().TakePulse());
  }

  bool IsOursToWatch(const Pulse& pulse) const {
    if (!pulse.IsOf(options_.launchers_job)) return false;
    if (!options_.took_over_ns) return true;
    // A standby that most of the others have not found may itself be what was cut off.
    const size_t missing = pulse.world_size - pulse.Known().size();
    return missing < (pulse.moving | pulse.idle).size() &&
           pulse.first_failure_ns > *options_.took_over_ns;
  }

  void Afresh(LiveJob& job, bool another_attempt) {
    if (another_attempt) to_terminate_ = false;
    if (another_attempt || !monitor_) monitor_.emplace(settings_);
    if (another_attempt || !stack_watch_) stack_watch_.emplace(job, settings_);
    observer_.emplace(job, true);
    observer_->Seen().waited_seconds = 0;
  }

  void OnPulse(LiveJob& job, const Pulse& pulse) {
    if (monitor_->IsAnotherAttempt(pulse)) Afresh(job, true);
    if (!pulse.job.empty()) job_id_ = pulse.job;
    stack_watch_->OnPulse(pulse);
    if (const auto remark = blind_spots_.OnPulse(pulse, Clock::now())) Remark(*remark);
    // A large job's answers take longer to arrive.
    timeout_ = FromSeconds(2 + pulse.world_size / 4000.0);
    const bool verdict_due = monitor_->OnPulse(pulse, Clock::now());
    if (verdict_due) ExamineFailure(job);
    if (!verdict_due && !(pulse.failed - pulse.exited - released_).empty())
      job.Command(kReleaseCommand);
    released_ = pulse.failed;
  }

  // The failed rank holds on for 2 s at most, and the job lasts only as long as it does.
  void ExamineFailure(LiveJob& job) {
    job.SetTimeout(timeout_ - 1400ms);
    Afresh(job, false);
    observer_->TakeLook();
    // Meanwhile the others arrive in the operation that failed, or fail in their turn.
    observer_->AddProfiles(100ms);
    Observer later = *observer_;
    try {
      later.TakeLook();
      later.Seen().profiles = observer_->Seen().profiles;
    } catch (const Error&) {
    }
    const auto restarted = [&](const auto& entry) {
      const RankDirectory& now = later.Seen().looks.back().directory;
      return entry.second.info.ending &&
             (!now.contains(entry.first) || now.at(entry.first).info.pid != entry.second.info.pid);
    };
    const bool keeps_less = later.Seen().looks.back().collectives.size() <
                            observer_->Seen().looks.back().collectives.size();
    Observer& best =
        keeps_less || std::ranges::any_of(observer_->Seen().looks.back().directory, restarted)
            ? *observer_
            : later;
    best.AddDevices();
    if (best.Verdict().state == JobState::kFailed && Announce(best)) Record(best);
    job.Command(kReleaseCommand);
  }

  void Look(LiveJob& job) {
    job.SetTimeout(timeout_);
    Observer& observer = *observer_;
    observer.Seen().overdue = false;
    observer.TakeLook();
    // A failure has its own pulse on the way.
    if (std::ranges::any_of(observer.Seen().looks.back().directory,
                            [](const auto& entry) { return entry.second.info.Failed(); }))
      return;
    const Ruling ruling = monitor_->OnLook(observer.Verdict(), Clock::now());
    observer.Seen().waited_seconds = monitor_->Waited();
    if (ruling == Ruling::kFetchCallSites) {
      observer.AddCallSites();
    } else if (ruling == Ruling::kNotice) {
      const bool straggler = observer.Verdict().findings.front().kind == Kind::kStraggler;
      straggler ? observer.AddProfiles(1s) : observer.Rejudge();
      Remark(DiagnosisLine(observer.Verdict()));
    } else if (ruling == Ruling::kIncident) {
      observer.Seen().overdue = monitor_->Overdue();
      observer.Rejudge();
      if (Report(job, observer) && settings_.on_hang == "terminate" &&
          observer.Verdict().state == JobState::kHung)
        to_terminate_ = true;
    }
  }

  // Stacks cannot tell a hang from a slow transfer, so it takes longer to end the job on them.
  void LookAtStacks(LiveJob& job) {
    job.SetTimeout(timeout_);
    const StackWatch::Ruling ruling = stack_watch_->Look();
    const bool terminates = settings_.on_hang == "terminate";
    if (ruling == StackWatch::Ruling::kIncident) {
      if (Report(job, stack_watch_->Evidence()) && terminates)
        Remark("with no record of its collectives, the job is ended only after --slow-limit");
    } else if (ruling == StackWatch::Ruling::kPastSlowLimit && terminates) {
      to_terminate_ = true;
    } else if (ruling == StackWatch::Ruling::kRecovered) {
      Remark("the job has recovered");
    }
  }

  // Returns false if a watchdog before us has done so.
  bool Report(LiveJob& job, Observer& observer) {
    job.SetTimeout(1s);
    observer.AddCallSites();
    observer.AddCloseUps();
    observer.AddDevices();
    if (!Announce(observer)) return false;
    observer.AddProfiles(300ms);
    Record(observer);
    return true;
  }

  // Only once the hook is over, which may want to look at the job.
  void Terminate(LiveJob& job) {
    to_terminate_ = false;
    Remark("ending the job, as --on-hang terminate asks");
    job.SetTimeout(timeout_);
    for (const auto& [ranks, reason] : job.Command(kTerminateCommand))
      Remark(fmt::format("cannot end {}: {}", ranks.Label(), Describe(reason)));
  }

  // Returns false if a watchdog before us has reported it.
  bool Announce(Observer& observer) {
    const bool first = !std::exchange(had_incident_, true);
    if (first && options_.launchers_job &&
        incidents_.Holds(observer.Seen(), observer.Verdict(), job_id_))
      return false;
    Print(STDERR_FILENO, "hangscope: " + DiagnosisText(observer.Verdict()));
    if (options_.json) Print(STDOUT_FILENO, DiagnosisJson(observer.Verdict()));
    return true;
  }

  void Record(Observer& observer) {
    const Archive::Saved saved = Save(incidents_, observer);
    const std::string folder = saved.folder;
    for (const std::filesystem::path& removed : saved.removed)
      Remark(fmt::format("removed {}, and kept this run's first and latest", removed.string()));
    if (!folder.empty()) Remark("the evidence is in " + folder);
    if (settings_.on_incident.empty()) return;
    ++hooks_running_;
    // Each waits for the one before it, and the watch goes on meanwhile.
    hook_ = std::async(std::launch::async,
                       [this, folder, earlier = std::move(hook_), verdict = observer.Verdict(),
                        directory = observer.Seen().looks.back().directory]() mutable {
                         if (earlier.valid()) earlier.get();
                         RunIncidentHook(settings_, folder, verdict, directory);
                         --hooks_running_;
                       });
  }

  // Two quick looks, since a full diagnosis would keep us from our watch.
  void SaveSnapshot(LiveJob& job) {
    next_snapshot_ = Clock::now() + FromSeconds(*settings_.every);
    if (job.Roster().WorldSize() == 0) return;
    job.SetTimeout(timeout_);
    Observer observer(job, true);
    observer.Seen().hang_after_seconds = settings_.hang_after.value_or(kDefaultHangSeconds);
    observer.TakeLook();
    std::this_thread::sleep_for(500ms);
    observer.TakeLook();
    Save(snapshots_, observer);
  }

  Archive::Saved Save(Archive& archive, Observer& observer) {
    Archive::Saved saved = archive.Add(observer.Seen(), observer.Verdict(), job_id_);
    if (!std::exchange(cannot_save_, !saved.trouble.empty()) && cannot_save_) {
      const std::string instead = saved.folder.parent_path();
      Remark(fmt::format("{}: free some space, or choose another --output{}", saved.trouble,
                         instead.empty() ? "" : "; meanwhile, saving in " + instead));
    }
    return saved;
  }

  const WatchOptions options_;
  const WatchSettings& settings_ = options_.settings;
  Archive incidents_{settings_.output, "", kIncidentsKept};
  Archive snapshots_{settings_.output, "snapshots", kSnapshotsKept};
  std::string job_id_;
  BlindSpots blind_spots_;
  std::optional<StackWatch> stack_watch_;
  std::optional<Monitor> monitor_;
  std::optional<Observer> observer_;
  Duration timeout_ = 2s;
  RankSet released_;
  Instant next_snapshot_ = Clock::now() + FromSeconds(settings_.every.value_or(0));
  bool had_incident_ = false;
  bool cannot_save_ = false;
  bool to_terminate_ = false;
  bool warned_ = false;
  std::future<void> hook_;
  std::atomic<bool> connected_ = false;
  std::atomic<int> hooks_running_ = 0;
};

}  // namespace

bool Watch(const WatchOptions& options) {
  // Static, since a thread of its own may still look at it.
  static auto& watchdog = *new Watchdog(options);
  return watchdog.Run();
}

}  // namespace hangscope
