#include "collector/web/page_monitor.h"

#include <algorithm>
#include <thread>

#include "collector/gather/live/observer.h"
#include "collector/report/views/views.h"
#include "collector/watchdog/monitor.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Longer than a browser lets a hidden tab sleep, and than Prometheus waits between scrapes.
constexpr auto kAttentionSpan = 150s;
constexpr auto kLongestGap = 45s;
// How many looks in a row a doubt is kept to ourselves, since most pauses are over by then.
constexpr int kMostDoubtfulLooks = 4;

bool HasRanks(const Situation& now) {
  return now.connected && now.pulse.world_size > 0;
}

// The Monitor calls for no look once ranks have failed, or while all are stopped.
auto Casualties(const Pulse& pulse) {
  return std::tuple(pulse.failed, pulse.exited, pulse.stopped, pulse.unheard);
}

void Judge(Observer& observer, std::optional<double> hang_after_seconds) {
  observer.Seen().hang_after_seconds.reset();
  observer.Seen().unsteady = false;
  observer.TakeLook();
  observer.ApplyHangAfter(hang_after_seconds);
}

std::vector<double> WaitSeconds(const Evidence& evidence, const Waits& waits) {
  std::vector<double> seconds;
  for (Rank rank = 0; rank < evidence.WorldSize(); ++rank) {
    if (waits.of_rank[rank].empty()) continue;
    const CollectiveRecord* record = waits.first_record[rank];
    seconds.push_back(record != nullptr ? evidence[rank].AgeOf(*record)
                                        : evidence[rank].still_seconds);
  }
  std::ranges::sort(seconds);
  return seconds;
}

}  // namespace

PageMonitor::PageMonitor(const ServeOptions& options, PulseLog& log)
    : options_(options), log_(log) {
  std::thread([this] { Run(); }).detach();
}

Situation PageMonitor::Watch() {
  watched_until_ = Clock::now() + kAttentionSpan;
  return log_.Now();
}

Situation PageMonitor::AwaitVerdict(bool fresh, Duration patience) {
  const Situation before = Watch();
  if (fresh) fresh_wanted_ = true;
  log_.Await([](const Situation& now) { return now.pulse_count > 0; }, 1s);
  return log_.Await(
      [&](const Situation& now) {
        return !HasRanks(now) || (now.picture && (!fresh || now.picture != before.picture));
      },
      patience);
}

void PageMonitor::Run() {
  while (true) {
    std::this_thread::sleep_for(200ms);
    if (!Watched() || !HasRanks(log_.Now())) continue;
    try {
      KeepWatch();
    } catch (const std::exception&) {
      std::this_thread::sleep_for(1s);  // The PulseLog says what has become of the broker.
    }
    // A job that is gone keeps its last picture. Any other would grow stale.
    if (log_.Now().connected) log_.SetPicture(nullptr);
  }
}

void PageMonitor::KeepWatch() {
  LiveJob job(options_.broker, {}, options_.timeout);
  Observer observer(job, true);
  Monitor monitor({.hang_after = options_.hang_after_seconds});
  Situation last;
  bool published = false;
  int doubtful_looks = 0;
  Instant not_before;
  Instant at_latest;
  while (Watched()) {
    const Situation now = log_.Await(
        [&](const Situation& one) { return one.pulse_count != last.pulse_count; }, 200ms);
    if (!HasRanks(now) || monitor.IsAnotherAttempt(now.pulse) || (published && !now.picture))
      return;
    if (now.pulse_count != last.pulse_count) monitor.OnPulse(now.pulse, Clock::now());
    monitor.TakeRemarks();
    if (Casualties(now.pulse) != Casualties(last.pulse) || fresh_wanted_.exchange(false))
      at_latest = {};
    last = now;
    const Instant began = Clock::now();
    if (began < not_before || !(monitor.WantsLook(began) || began >= at_latest)) continue;

    const RankSet before = observer.Verdict().Implicated();
    Judge(observer, options_.hang_after_seconds);
    const Diagnosis& verdict = observer.Verdict();
    monitor.OnLook(verdict, Clock::now());
    // Ranks answer moments apart, which can fake a fault once but not twice running.
    const bool repeated =
        (verdict.Implicated() - before).empty() || verdict.state == JobState::kFailed;
    doubtful_looks = repeated && !verdict.wants_another_look ? 0 : doubtful_looks + 1;
    const bool settled = doubtful_looks == 0 || doubtful_looks > kMostDoubtfulLooks;
    // Once there is something to show, a job whose looks are slow gets fewer of them.
    not_before = Clock::now() + std::max<Duration>(1s, published ? Clock::now() - began : 0s);
    at_latest = settled ? Clock::now() + kLongestGap : not_before;
    if (doubtful_looks > 0 && settled)
      at_latest = Clock::now() + std::min<Duration>(doubtful_looks * 1s, kLongestGap);
    if (!settled) continue;
    if (!repeated) {
      observer.Seen().unsteady = true;
      observer.Rejudge();
    }
    Publish(observer);
    published = true;
  }
}

void PageMonitor::Publish(Observer& observer) {
  const Instant taken = Clock::now();
  const Diagnosis& verdict = observer.Verdict();
  if (verdict.state > JobState::kUnknown) observer.AddDetails();
  const Evidence evidence(observer.Seen());
  const Waits waits = FindWaits(evidence);
  log_.SetPicture(std::make_shared<Picture>(
      Picture{WallNs() / 1'000'000, taken, verdict,
              Serialise(PictureView(evidence, waits, verdict)), WaitSeconds(evidence, waits)}));
}

}  // namespace hangscope
