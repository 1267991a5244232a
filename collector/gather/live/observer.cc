#include "collector/gather/live/observer.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "collector/analysis/sources/frames.h"
#include "collector/analysis/sources/lost_time.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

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

Actions Observer::Step(const Event& event) {
  Actions asked = monitor_.Step(event, Clock::now());
  if (asked.restarted) Forget();
  if (asked.look == Actions::kNone) return asked;
  if (asked.look == Actions::kSampleAndLook && !snapshot_.looks.empty()) Sample();
  asked.look == Actions::kExamineFailure ? ExamineFailure() : TakeLook();
  SettleChecks();
  Actions actions = monitor_.Step(&verdict_, Clock::now());
  actions.restarted = asked.restarted;
  actions.notices.insert(actions.notices.begin(), asked.notices.begin(), asked.notices.end());
  return actions;
}

void Observer::LookUntilSettled() {
  // A job that has only just started may show its ranks to a request.
  if (job_.Roster().WorldSize() == 0) job_.Ping();
  monitor_.Step(job_.Roster().TakePulse(), Clock::now());
  for (Event event = Question{true}; !Step(event).settled; event = Tick()) {
    std::this_thread::sleep_for(10ms);
    paused_ += 10ms;
  }
  AddDetails();
  if (std::ranges::count(verdict_.findings, Kind::kStraggler, &Finding::kind) > 0)
    AddProfiles(1500ms);
}

void Observer::Forget() {
  verdict_ = {};
  snapshot_ = {.live = true, .knocks = std::vector<KnockAnswer>()};
  start_ = Clock::now();
}

// Two equal stacks do not show that a rank has stayed there, when no records say so.
void Observer::Sample() {
  job_.Profile(job_.PlanProfile({.duration_ns = Nanoseconds(750ms), .rate_hz = 97}),
               [&](const RankProfile& profile) {
                 sampled_.Add(profile.rank);
                 if (StaysOnOneLine(profile)) parked_.Add(profile.rank);
               },
               {});
}

void Observer::TakeLook() {
  constexpr size_t kLooksKept = 4;
  std::vector<Look>& looks = snapshot_.looks;
  const Instant began = Clock::now();
  const bool first = looks.empty();
  const uint32_t records =
      first && !options_.lasting
          ? 1
          : RecordsPerRank(first ? job_.Roster().WorldSize() : snapshot_.world_size);
  // Earlier steps decide some findings, so the ranks of one give all that they have while it lasts.
  in_full_ = verdict_.findings.empty() ? RankSet()
                                       : FirstFew(in_full_ | verdict_.Implicated(), kMostInFull);
  // Only native frames tell a wait that leaves no record from any other, and a rank without
  // PyTorch's records may have no other frames.
  const bool native = !verdict_.findings.empty() ||
                      (first ? monitor_.Asked() && !AnyHasJoined(job_.Roster())
                             : !verdict_.facts->recorded &&
                                   (monitor_.Asked() || (snapshot_.world_size > 1 &&
                                                         !verdict_.facts->standing.empty())));
  // An earlier look is needed only for where each rank stood. Doing this first halves our memory,
  // but the watchdog needs its last look whole if the next fails.
  const auto shrink_last_look = [&] {
    verdict_ = {};
    if (first) return;
    for (RankCollectives& earlier : looks.back().collectives) KeepOnlyPosition(earlier);
  };
  if (!options_.lasting) shrink_last_look();
  Look look = LookAt(job_,
                     {{.recent = records, .in_full = in_full_},
                      {.activity = true, .native = native, .never_pause = !options_.may_pause}},
                     snapshot_);
  look.seconds = Seconds(began - start_);
  look.sampled = std::exchange(sampled_, {});
  look.parked = std::exchange(parked_, {});
  if (!first) look.parked = look.parked - WokenFromTheirWait(looks.back(), look);
  if (options_.lasting) shrink_last_look();
  if (options_.lasting && looks.size() == kLooksKept) looks.erase(looks.begin());
  looks.push_back(std::move(look));
  snapshot_.close_ups.clear();
  snapshot_.devices.clear();
  snapshot_.counted_groups.clear();
  snapshot_.profiles.clear();
  if (looks.back().unheard.empty()) snapshot_.knocks.emplace();
  monitor_.Brief(snapshot_, Clock::now());
  Rejudge();
}

// The failed rank holds on for 2 s at most, and the job lasts only as long as it does.
void Observer::ExamineFailure() {
  const Duration timeout = job_.Timeout();
  job_.SetTimeout(FromSeconds(0.6 + job_.Roster().WorldSize() / 4000.0));
  auto knocks = std::move(snapshot_.knocks);
  Forget();
  snapshot_.knocks = std::move(knocks);
  TakeLook();
  // Meanwhile the others arrive in the operation that failed, or fail in their turn.
  AddProfiles(100ms);
  Snapshot earlier = snapshot_;
  const auto restarted = [&](const auto& entry) {
    const RankDirectory& now = snapshot_.looks.back().directory;
    return entry.second.info.ending &&
           (!now.contains(entry.first) || now.at(entry.first).info.pid != entry.second.info.pid);
  };
  bool better = false;
  try {
    TakeLook();
    better = snapshot_.looks.back().collectives.size() >= earlier.looks.back().collectives.size() &&
             std::ranges::none_of(earlier.looks.back().directory, restarted);
  } catch (const Error&) {
    // The first look stands.
  }
  if (better) snapshot_.profiles = std::move(earlier.profiles);
  if (!better) snapshot_ = std::move(earlier);
  Rejudge();
  job_.SetTimeout(timeout);
}

void Observer::SettleChecks() try {
  const auto any = [&](const auto& test) { return std::ranges::any_of(verdict_.findings, test); };
  if (!verdict_.facts->failures.empty() && !verdict_.facts->failures.back().outlived &&
      verdict_.facts->watched_seconds < 2)
    return;  // There is no time.
  if (any([](const Finding& one) { return one.kind == Kind::kSilent; }) &&
      Clock::now() > knocked_at_ + 4s) {
    const RankSet unheard = verdict_.facts->unheard - verdict_.facts->unreported;
    const std::vector<Rank> heard =
        (verdict_.facts->world - verdict_.facts->unheard - verdict_.facts->exited).ToVector();
    if (!unheard.empty() && !heard.empty()) {
      // From more than one host, since the link of the one that knocks may be what is down.
      snapshot_.knocks = job_.Knock(
          unheard.First(), RankSet::Of({heard.front(), heard[heard.size() / 2], heard.back()}));
      knocked_at_ = Clock::now();
      Rejudge();
    }
  }
  AskBeneath();
  if (!options_.lasting) return;
  if (any([](const Finding& one) { return !one.doubt && one.state == JobState::kHung; }))
    AddCloseUps();
  // Nothing waits for the verdict on a job that runs on, and it will overwrite those records.
  if (any([](const Finding& one) { return one.kind == Kind::kMismatch && one.waits.empty(); }))
    AddCallSites();
} catch (const Error&) {
  // Those checks stay unknown.
}

void Observer::AddDetails() try {
  AddCallSites();
  AddCloseUps();
  RankSet wanted;
  for (const Finding& finding : verdict_.findings) wanted |= finding.WhoseDevicesMatter();
  if (wanted.empty() || !snapshot_.devices.empty()) return;
  snapshot_.devices = job_.Devices(wanted);
  Rejudge();
} catch (const Error&) {
}

void Observer::AskBeneath() {
  constexpr double kLeastWaitSeconds = 2;
  const Facts& facts = *verdict_.facts;
  if (!facts.compared) return;
  RankSet with_devices;
  RankSet blocked = verdict_.findings.empty() && verdict_.quiet == Verdict::kStandstill
                        ? facts.on_gpu
                        : RankSet();
  for (const Finding& finding : verdict_.findings) {
    if (finding.waits.empty()) continue;
    const Wait& wait = facts.waits.all[finding.waits.front()];
    const bool on_device = facts.UsesGpus() && wait.seconds >= kLeastWaitSeconds &&
                           (finding.kind == Kind::kStalled ||
                            Overlap(finding.Implicated(), facts.on_gpu | facts.spinning));
    if (on_device) with_devices |= finding.Implicated() | finding.waiting;
    if (wait.Unrecorded() || (on_device && finding.kind == Kind::kStalled)) blocked |= wait.waiters;
  }
  const bool clocks = facts.UsesGpus() && !facts.moving.empty() && Clock::now() >= clocks_due_;
  if (clocks) with_devices = facts.world;
  if (blocked.empty() && with_devices.empty()) return;

  auto counted =
      blocked.empty() ? std::vector<CountedGroup>() : job_.CountLaunches(blocked.First());
  if (!with_devices.empty()) snapshot_.devices = job_.Devices(with_devices);
  snapshot_.counted_groups = std::move(counted);
  if (!snapshot_.devices.empty() || !snapshot_.counted_groups.empty()) Rejudge();
  if (clocks && verdict_.facts->throttled.empty())
    clocks_due_ = Clock::now() + FromSeconds(40 + snapshot_.world_size / 100.0);
}

void Observer::AddCloseUps() {
  if (!snapshot_.close_ups.empty()) return;
  std::vector<StacksAnswer> close_ups;
  for (const Finding& finding : verdict_.findings) {
    const bool in_own_code = finding.kind == Kind::kAbsent || finding.kind == Kind::kBusy ||
                             finding.kind == Kind::kNeverJoined;
    if (!in_own_code || !finding.where || close_ups.size() == kMostCulpritsAsked) continue;
    close_ups.push_back(
        job_.Stacks({.all_threads = true, .helpers = true}, RankSet{finding.Implicated().First()})
            .answers);
  }
  if (close_ups.empty()) return;
  snapshot_.close_ups = std::move(close_ups);
  Rejudge();
}

void Observer::AddCallSites() {
  RankSet wanted;
  for (const Finding& finding : verdict_.findings) {
    if (finding.kind == Kind::kMismatch) wanted |= finding.to_compare;
  }
  wanted = FirstFew(wanted, 2 * kMostCulpritsAsked);
  std::vector<RankCollectives>& fetched = snapshot_.with_call_sites;
  for (const RankCollectives& records : fetched) wanted = wanted - RankSet{records.rank};
  if (wanted.empty()) return;
  std::ranges::move(job_.Collectives({.call_sites = true}, wanted).answers,
                    std::back_inserter(fetched));
  Rejudge();
}

void Observer::AddProfiles(Duration duration) try {
  RankSet wanted;
  for (const Finding& finding : verdict_.findings) {
    if (wanted.size() < 2 * kMostCulpritsAsked)
      wanted |=
          finding.to_compare | FirstFew(finding.Implicated(), 2) | FirstFew(finding.waiting, 3);
  }
  if (wanted.empty()) return;
  std::vector<RankProfile> profiles;
  // A rate that shares no rhythm with a step of a round length.
  job_.Profile(
      job_.PlanProfile({.duration_ns = Nanoseconds(duration), .rate_hz = 197}),
      [&](const RankProfile& profile) { profiles.push_back(profile); }, {}, wanted);
  snapshot_.profiles = std::move(profiles);
  Rejudge();
} catch (const Error&) {
}

}  // namespace hangscope
