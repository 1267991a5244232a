#include "collector/watchdog/watchdog.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "collector/analysis/verdict/attribution.h"
#include "collector/gather/live/panel.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/words/naming.h"
#include "collector/report/words/notices.h"
#include "collector/report/words/reasons.h"
#include "collector/watchdog/archive.h"
#include "collector/watchdog/incident_hook.h"
#include "collector/watchdog/job_log.h"
#include "collector/watchdog/run_record.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr IncidentStore::Limits kIncidentsKept{.first = 10, .latest = 40};
constexpr IncidentStore::Limits kSnapshotsKept{.latest = 5};

bool InputHasEnded(Duration patience) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, static_cast<int>(Milliseconds(patience))) > 0;
}

Monitor::Settings MonitorSettings(const WatchOptions& options) {
  // Most pauses are over by then.
  constexpr double kPagesPatience = 4;
  const WatchSettings& settings = options.settings;
  if (options.page_only_timeout)
    return {settings.hang_after.value_or(kDefaultHangSeconds), {}, false, kPagesPatience};
  return {settings.hang_after, settings.slow_limit, settings.on_hang == "terminate",
          kPagesPatience};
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
        LiveJob job(options_.broker, {}, 2s, kWholeJob);
        connected_ = true;
        // The launcher of a job that has failed already waits for this.
        if (options_.launchers_job) send(STDIN_FILENO, "*", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        Follow(pulses, job);
      } catch (const std::exception& error) {
        if (dynamic_cast<const Error*>(&error) == nullptr && !std::exchange(warned_, true))
          Remark(fmt::format("the watchdog failed ({}), and starts afresh", error.what()));
        if (audience_ != nullptr) audience_->OnLost(error.what());
        if (connected_.exchange(false)) last_contact = Clock::now();
        const bool stays = options_.launchers_job || audience_ != nullptr;
        if (!stays && !last_contact) throw;
        if (!stays && Clock::now() - *last_contact > kPatienceAlone) break;
        std::this_thread::sleep_for(pause);
      }
    }
    options_.on_dismissal();
    if (summary_due_) run_.Conclude(settings_.output);
    summary_due_ = false;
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
    options_.on_dismissal();
    while (!options_.page_only_timeout && (connected_ || summary_due_ || hooks_running_ > 0))
      std::this_thread::sleep_for(10ms);
    _exit(0);
  }

  // Returns when dismissed.
  void Follow(PulseFeed& pulses, LiveJob& job) {
    const std::vector<int> wake_on(options_.launchers_job ? 1 : 0, STDIN_FILENO);
    Observer observer(job, monitor_, {.lasting = true, .locals = settings_.locals});
    // A verdict that the page had is of a job that it has lost sight of.
    if (audience_ != nullptr && asked_at_) monitor_.Step(Question{true}, Clock::now());
    Instant heard = Clock::now();
    bool ours = false;
    while (!Dismissed()) {
      if (const auto pulse = pulses.Next(Clock::now() + 100ms, wake_on)) {
        ours = IsOursToWatch(*pulse);
        Show(*pulse);
        if (ours) OnPulse(job, observer, *pulse);
        heard = Clock::now();
      } else if (Clock::now() > heard + 10 * kHeartbeatInterval) {
        throw Error("the broker at {} has fallen silent", options_.broker.ToString());
      }
      const Instant began = Clock::now();
      const auto question = audience_ != nullptr ? audience_->TakeQuestion() : std::nullopt;
      if (question) asked_at_ = began;
      if (question) Act(job, observer, *question);
      if (ours) Act(job, observer, Tick());
      if (ours && WantsHistories()) FollowPace(job, observer);
      if (ours && settings_.every && Clock::now() >= next_snapshot_) SaveSnapshot(job);
      if (to_terminate_ && hooks_running_ == 0) Terminate(job);
      heard += Clock::now() - began;
    }
    // A request makes each agent look at its processes afresh. Our own has just been told the
    // status.
    if (job.Roster().WorldSize() == 0 || !IsOursToWatch(job.Roster().TakePulse())) return;
    job.SetTimeout(300ms);
    job.Ping();
    OnPulse(job, observer, job.Roster().TakePulse());
    if (summary_due_) run_.Update(job.Histories(PanelOf(job.Renumber())), job.Numbering());
  }

  // Agents keep the history, so a page that nobody reads need not ask.
  bool WantsHistories() const {
    const Instant now = Clock::now();
    const bool attended = asked_at_ && now < *asked_at_ + kAttentionSpan;
    return now >= next_histories_ && (options_.page_only_timeout ? attended : has_moved_);
  }

  void FollowPace(LiveJob& job, Observer& observer) {
    // Often at first, for the summary of a short run on other nodes.
    next_histories_ = Clock::now() + std::clamp<Duration>((Clock::now() - began_) / 4, 2s, 10s);
    if (job.Roster().WorldSize() == 0) return;
    // The observer's numbers hold until its next look.
    const Worlds worlds = observer.Seen().looks.empty() ? job.Renumber() : job.Numbering();
    std::vector<StepHistory> histories = job.Histories(PanelOf(worlds));
    const std::vector<Trend> trends = TrendsOf(histories, worlds);
    if (audience_ != nullptr) audience_->OnTrends(trends, worlds);
    Act(job, observer, std::span(trends));
    if (summary_due_) run_.Update(std::move(histories), worlds);
  }

  void Show(const Pulse& pulse) const {
    if (audience_ == nullptr) return;
    if (pulse.job.empty() || pulse.IsOf(options_.launchers_job)) return audience_->OnPulse(pulse);
    audience_->OnLost(
        fmt::format("the broker at {} serves another job", options_.broker.ToString()));
  }

  bool IsOursToWatch(const Pulse& pulse) const {
    if (!pulse.IsOf(options_.launchers_job)) return false;
    if (!options_.took_over_ns || options_.page_only_timeout) return true;
    // A standby that most of the others have not found may itself be what was cut off.
    const size_t missing = pulse.world_size - pulse.Known().size();
    return missing < (pulse.moving | pulse.idle).size() &&
           pulse.first_failure_ns > *options_.took_over_ns;
  }

  void OnPulse(LiveJob& job, Observer& observer, const Pulse& pulse) {
    if (!pulse.job.empty()) job_id_ = pulse.job;
    has_moved_ |= !pulse.moving.empty();
    summary_due_ = settings_.summary && !options_.page_only_timeout;
    // A large job's answers take longer to arrive.
    timeout_ = options_.page_only_timeout.value_or(FromSeconds(2 + pulse.world_size / 4000.0));
    Act(job, observer, pulse);
  }

  void Act(LiveJob& job, Observer& observer, const Event& event) {
    job.SetTimeout(timeout_);
    const Actions actions = observer.Step(event);
    if (actions.restarted) to_terminate_.reset();
    const Verdict& verdict = observer.LastVerdict();
    const auto is_before = [](const Notice& notice) { return notice.type != Notice::kNoProof; };
    for (const Notice& notice : actions.notices) {
      if (is_before(notice)) Tell(observer, notice, std::get_if<Pulse>(&event));
    }
    for (const size_t index : actions.mentions) {
      if (!actions.report) Mention(observer, index);
    }
    if (actions.report) Report(job, observer, actions.release);
    if (!std::ranges::all_of(actions.notices, is_before))
      Remark(Describe(Notice{Notice::kNoProof}));
    if (actions.release) job.Release();
    if (actions.terminate) to_terminate_ = {actions.only, observer.Seen().worlds};
    if (!actions.settled || audience_ == nullptr) return;
    if (verdict.state > JobState::kUnknown) AddDetails(observer);
    audience_->OnVerdict(observer.Seen(), verdict);
  }

  static void AddDetails(Observer& observer) {
    observer.AddDetails();
    if (observer.Seen().profiles.empty() &&
        std::ranges::count(observer.LastVerdict().findings, Kind::kStraggler, &Finding::kind) > 0)
      observer.AddProfiles(1s);
  }

  void Mention(Observer& observer, size_t index) {
    if (observer.LastVerdict().findings[index].kind == Kind::kStraggler) observer.AddProfiles(1s);
    const Verdict& verdict = observer.LastVerdict();
    const WordedFinding finding =
        InWords(observer.Seen(), *verdict.facts, verdict.findings.at(index));
    Remark(DiagnosisLine(
        {.state = finding.doubt ? JobState::kUnknown : finding.state, .findings = {finding}}));
    run_.Note(finding);
  }

  void Tell(const Observer& observer, const Notice& notice, const Pulse* pulse) {
    const Worlds worlds = pulse != nullptr ? pulse->worlds : observer.Seen().worlds;
    const Naming naming(worlds);
    const Facts* facts = observer.LastVerdict().facts.get();
    const bool still =
        notice.type == Notice::kStandstill || notice.type == Notice::kEndedInStandstill;
    if (!still || facts == nullptr) return Remark(Describe(notice));
    const std::vector<std::string> places =
        DescribePlaces(*facts, facts->all_ranks - facts->exited);
    Remark(Describe(notice) + (places.empty() ? "" : ": " + Join(places, "; ")));
    if (notice.type == Notice::kStandstill) return;
    const Archive::Saved saved = Save(snapshots_, observer);
    if (!saved.folder.empty()) Remark("their stacks are in " + saved.folder.string());
  }

  // A `dying` job lasts for only a moment.
  void Report(LiveJob& job, Observer& observer, bool dying) {
    job.SetTimeout(dying ? timeout_ - 1400ms : 1s);
    observer.AddDetails();
    observer.SetRepeats(incidents_.EndsWith(SignatureOfDeath(observer.LastVerdict())));
    const Diagnosis diagnosis = InWords(observer.Seen(), observer.LastVerdict());
    // A watchdog before us may have reported it.
    if (!std::exchange(had_incident_, true) && options_.launchers_job &&
        incidents_.Holds(observer.Seen(), diagnosis, job_id_))
      return;
    Print(STDERR_FILENO, "hangscope: " + DiagnosisText(diagnosis));
    if (options_.json) Print(STDOUT_FILENO, DiagnosisJson(diagnosis));
    if (!dying) observer.AddProfiles(300ms);
    Record(observer, diagnosis);
  }

  // Only once the hook is over, which may want to look at the job.
  void Terminate(LiveJob& job) {
    const auto [only, worlds] = *std::exchange(to_terminate_, {});
    const Naming naming(job.Renumber());
    const RankSet now = Renumbered(only, worlds, job.Numbering());
    if (now.empty() && !only.empty()) return;
    Remark(fmt::format("ending {}, as --on-hang terminate asks",
                       only.empty() ? "the job" : Label(now)));
    job.SetTimeout(timeout_);
    for (const auto& [ranks, reason] : job.Terminate(now)) {
      if (reason.code != Reason::kExited)
        Remark(fmt::format("cannot end {}: {}", Label(ranks), Describe(reason)));
    }
  }

  void Record(const Observer& observer, const Diagnosis& diagnosis) {
    const Archive::Saved saved = Save(incidents_, observer);
    const std::string folder = saved.folder;
    for (const std::filesystem::path& removed : saved.removed)
      Remark(fmt::format("removed {}, and kept this run's first and latest", removed.string()));
    if (!folder.empty()) Remark("the evidence is in " + folder);
    if (settings_.on_incident.empty()) return;
    ++hooks_running_;
    // Each waits for the one before it, and the watch goes on meanwhile.
    hook_ = std::async(std::launch::async,
                       [this, folder, earlier = std::move(hook_), verdict = diagnosis,
                        directory = observer.Seen().looks.back().directory]() mutable {
                         if (earlier.valid()) earlier.get();
                         RunIncidentHook(settings_, folder, verdict, directory);
                         --hooks_running_;
                       });
  }

  // A quick verdict, since one that waits to be sure would keep us from our watch.
  void SaveSnapshot(LiveJob& job) {
    next_snapshot_ = Clock::now() + FromSeconds(*settings_.every);
    if (job.Roster().WorldSize() == 0) return;
    job.SetTimeout(timeout_);
    Monitor monitor(
        {.hang_after = settings_.hang_after.value_or(kDefaultHangSeconds), .patience = 0.5});
    Observer observer(job, monitor, {.lasting = true});
    observer.LookUntilSettled();
    Save(snapshots_, observer);
  }

  Archive::Saved Save(Archive& archive, const Observer& observer) {
    Archive::Saved saved =
        archive.Add(observer.Seen(), InWords(observer.Seen(), observer.LastVerdict()), job_id_);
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
  Audience* const audience_ = options_.audience;
  std::optional<Instant> asked_at_;
  bool has_moved_ = false;
  Monitor monitor_{MonitorSettings(options_)};
  Duration timeout_ = 2s;
  Instant next_snapshot_ = Clock::now() + FromSeconds(settings_.every.value_or(0));
  const Instant began_ = Clock::now();
  Instant next_histories_ = began_ + 2s;
  RunRecord run_;
  std::atomic<bool> summary_due_ = false;
  bool had_incident_ = false;
  bool cannot_save_ = false;
  std::optional<std::pair<RankSet, Worlds>> to_terminate_;  // empty ranks for the whole job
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
