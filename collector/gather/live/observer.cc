#include "collector/gather/live/observer.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "collector/analysis/close_up.h"
#include "collector/analysis/device_trouble.h"
#include "collector/analysis/sources/frames.h"
#include "collector/analysis/sources/lost_time.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr auto kPause = 1s;
constexpr double kLongestWatchSeconds = 10;
// Details are large, so few ranks are asked.
constexpr size_t kMostCulpritsAsked = 4;
constexpr size_t kMostInFull = 1024;

// A small job's whole history is cheap. A large one's is cut, so that a look stays this size.
uint32_t RecordsPerRank(Rank world_size) {
  constexpr Rank kRecordsPerLook = 500'000;
  return std::clamp(kRecordsPerLook / std::max(world_size, 1), 16, 2000);
}

RankSet FirstFew(const RankSet& ranks, size_t count) {
  std::vector<Rank> few = ranks.ToVector();
  few.resize(std::min(few.size(), count));
  return RankSet::Of(few);
}

Look LookAt(LiveJob& job, const LookQuery& query, Snapshot& snapshot) {
  auto [collectives, stacks] = job.Look(query);
  // Asked again, since a request makes each agent look at its processes afresh.
  const JobRoster& roster = job.Roster(true);
  snapshot.world_size = roster.WorldSize();
  snapshot.worlds.clear();
  for (const PlacedWorld& placed : roster.Worlds()) snapshot.worlds.push_back(placed.world);
  Look look{.directory = roster.Directory(),
            .stacks = std::move(stacks.answers.groups),
            .activity = std::move(stacks.answers.activity),
            .collectives = std::move(collectives.answers),
            .tracebacks = roster.Tracebacks()};

  // Two that claim one rank are both heard, and neither may be blamed for silence.
  for (const auto& [ranks, reason] : roster.PlanFor({}).unreachable) {
    if (reason.code != Reason::kContested) look.unheard |= ranks;
  }
  look.unheard = look.unheard & RanksOf(collectives.unanswered) & RanksOf(stacks.unanswered);

  // A rank that has not joined a group has no records to give, and its stack says all there is.
  RankSet unjoined;
  for (const auto& [rank, placed] : look.directory) {
    if (!placed.info.joined && placed.info.state == ProcessState::kAlive) unjoined.Add(rank);
  }
  for (const auto& [ranks, reason] : collectives.unanswered)
    AddUnanswered(look.unanswered, ranks - unjoined, reason);
  for (const auto& [ranks, reason] : stacks.unanswered)
    AddUnanswered(look.unanswered, ranks & unjoined, reason);
  return look;
}

bool AnyHasJoined(const JobRoster& roster) {
  return !roster.Worlds().empty() &&
         std::ranges::any_of(roster.Worlds().front().holders,
                             [](const Holder& holder) { return holder.process->joined; });
}

// Samples can all fall in the waits of a job that does little else.
RankSet WokenFromTheirWait(const Look& before, const Look& after) {
  std::map<Rank, int64_t> wakeups;
  for (const Activity& activity : before.activity) wakeups[activity.rank] = activity.wakeups;
  std::vector<Rank> woken;
  for (const Activity& activity : after.activity) {
    if (activity.wakeups != wakeups[activity.rank]) woken.push_back(activity.rank);
  }
  RankSet waiting;
  for (const StackGroup& group : after.stacks) {
    if (InConditionWait(group.frames)) waiting |= group.ranks;
  }
  return waiting & RankSet::Of(std::move(woken));
}

}  // namespace

void Observer::TakeLook() {
  constexpr size_t kLooksKeptUnattended = 4;
  std::vector<Look>& looks = snapshot_.looks;
  const Instant began = Clock::now();
  const uint32_t records =
      looks.empty() && !unattended_
          ? 1
          : RecordsPerRank(looks.empty() ? job_.Roster().WorldSize() : snapshot_.world_size);
  // An earlier look is needed only for where each rank stood. Doing this first halves our memory,
  // but the watchdog needs its last look whole if the next fails.
  const auto shrink_last_look = [&] {
    if (looks.empty()) return;
    for (RankCollectives& earlier : looks.back().collectives) KeepOnlyPosition(earlier);
  };
  if (!unattended_) shrink_last_look();
  // Earlier steps decide some findings, so the ranks of one give all that they have while it lasts.
  in_full_ = diagnosis_.findings.empty()
                 ? RankSet()
                 : FirstFew(in_full_ | diagnosis_.Implicated(), kMostInFull);
  // Only native frames tell a wait that leaves no record from any other, and a rank without
  // PyTorch's records may have no other frames.
  const bool without_records = !unattended_ && (looks.empty() ? !AnyHasJoined(job_.Roster())
                                                              : looks.back().collectives.empty());
  const StacksQuery stacks{.activity = true,
                           .native = !diagnosis_.findings.empty() || without_records,
                           .never_pause = !may_pause_};
  Look look = LookAt(job_, {{.recent = records, .in_full = in_full_}, stacks}, snapshot_);
  look.seconds = Seconds(began - start_);
  look.sampled = std::exchange(sampled_, {});
  look.parked = std::exchange(parked_, {});
  if (!look.parked.empty()) look.parked = look.parked - WokenFromTheirWait(looks.back(), look);
  if (unattended_) shrink_last_look();
  if (unattended_ && looks.size() == kLooksKeptUnattended) looks.erase(looks.begin());
  looks.push_back(std::move(look));
  snapshot_.close_ups.clear();
  snapshot_.devices.clear();
  snapshot_.profiles.clear();
  Rejudge();
}

void Observer::LookUntilSure() {
  const double patience =
      std::max(kLongestWatchSeconds, snapshot_.hang_after_seconds.value_or(0) + 2);
  while (true) {
    const Instant began = Clock::now();
    const RankSet before = diagnosis_.Implicated();
    TakeLook();
    // Ranks answer moments apart, which can fake a fault once but not twice running.
    const bool repeated = (diagnosis_.Implicated() - before).empty();
    if (repeated && !diagnosis_.wants_another_look) break;
    if (snapshot_.looks.size() > 3 && snapshot_.looks.back().seconds >= patience) {
      if (repeated) break;
      snapshot_.unsteady = true;
      return Rejudge();
    }
    if (snapshot_.looks.back().collectives.empty()) SampleUntil(began + kPause);
    paused_ += std::max<Duration>(began + kPause - Clock::now(), 0s);
    std::this_thread::sleep_until(began + kPause);
  }
  AddDetails();
}

void Observer::ApplyHangAfter(std::optional<double> seconds) {
  const std::vector<Finding>& findings = diagnosis_.findings;
  if (!seconds || findings.empty() || std::ranges::any_of(findings, &Finding::certain)) return;
  snapshot_.hang_after_seconds = seconds;
  Rejudge();
}

void Observer::AddDetails() {
  AddCloseUps();
  AddDevices();
  AddCallSites();
  if (std::ranges::count(diagnosis_.findings, Kind::kStraggler, &Finding::kind) > 0)
    AddProfiles(1500ms);
}

// Two equal stacks do not show that a rank has stayed there, when no records say so.
void Observer::SampleUntil(Instant end) {
  const Duration duration = std::max<Duration>(end - Clock::now() - 250ms, 500ms);
  job_.Profile(job_.PlanProfile({.duration_ns = Nanoseconds(duration), .rate_hz = 97}),
               [&](const RankProfile& profile) {
                 sampled_.Add(profile.rank);
                 if (StaysOnOneLine(profile)) parked_.Add(profile.rank);
               },
               {});
}

void Observer::AddCloseUps() try {
  for (const Finding& finding : diagnosis_.findings) {
    if (!WantsCloseUp(finding) || snapshot_.close_ups.size() == kMostCulpritsAsked) continue;
    snapshot_.close_ups.push_back(
        job_.Stacks({.all_threads = true, .helpers = true}, RankSet{finding.Implicated().First()})
            .answers);
  }
  for (Finding& finding : diagnosis_.findings) AddCloseUp(snapshot_.close_ups, finding);
} catch (const Error&) {
}

void Observer::AddDevices() try {
  RankSet wanted;
  for (const Finding& finding : diagnosis_.findings) wanted |= RanksWhoseDevicesMatter(finding);
  if (wanted.empty()) return;
  snapshot_.devices = job_.Devices(wanted);
  std::erase_if(snapshot_.devices,
                [&](const HostDevices& host) { return TroublesOf(host, wanted).empty(); });
  if (!snapshot_.devices.empty()) Rejudge();
} catch (const Error&) {
}

void Observer::AddCallSites() try {
  RankSet wanted;
  for (const Finding& finding : diagnosis_.findings) {
    if (finding.kind == Kind::kMismatch) wanted |= finding.to_compare;
  }
  wanted = FirstFew(wanted, 2 * kMostCulpritsAsked);
  std::vector<RankCollectives>& fetched = snapshot_.with_call_sites;
  for (const RankCollectives& records : fetched) wanted = wanted - RankSet{records.rank};
  if (wanted.empty()) return;
  std::ranges::move(job_.Collectives({.call_sites = true}, wanted).answers,
                    std::back_inserter(fetched));
  Rejudge();
} catch (const Error&) {
}

void Observer::AddProfiles(Duration duration) try {
  RankSet wanted;
  for (const Finding& finding : diagnosis_.findings) {
    if (wanted.size() < 2 * kMostCulpritsAsked)
      wanted |=
          finding.to_compare | FirstFew(finding.Implicated(), 2) | FirstFew(finding.waiting, 3);
  }
  if (wanted.empty()) return;
  // A rate that shares no rhythm with a step of a round length.
  job_.Profile(
      job_.PlanProfile({.duration_ns = Nanoseconds(duration), .rate_hz = 197}),
      [&](const RankProfile& profile) { snapshot_.profiles.push_back(profile); }, {}, wanted);
  Rejudge();
} catch (const Error&) {
}

}  // namespace hangscope
