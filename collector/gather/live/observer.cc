#include "collector/gather/live/observer.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "collector/analysis/sources/lost_time.h"
#include "collector/analysis/sources/witnesses.h"
#include "collector/gather/live/close_looks.h"
#include "collector/gather/live/live_look.h"
#include "collector/gather/live/panel.h"
#include "schemas/base/error.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr Rank kMostRanksInQuickLook = 1 << 18;

bool AnyHasJoined(const JobRoster& roster) {
  return !roster.Placed().empty() &&
         std::ranges::any_of(roster.Placed().front().holders,
                             [](const Holder& holder) { return holder.kind->joined; });
}

bool LastShowsANewCrash(std::span<const Look> looks) {
  const auto shows_crash = [](const Look& look) {
    return std::ranges::any_of(look.directory, [](const auto& entry) {
      const ProcessInfo& info = entry.second.info;
      return info.Failed() && info.ending->signal != 0 && !info.Exited();
    });
  };
  return shows_crash(looks.back()) && std::ranges::count_if(looks, shows_crash) == 1;
}

}  // namespace

Actions Observer::Step(const Event& event) {
  Actions asked = monitor_.Step(event, Clock::now());
  if (asked.restarted) Forget();
  if (asked.look == Actions::kNone) return asked;
  if (asked.look == Actions::kSampleAndLook && !snapshot_.looks.empty()) Sample();
  const bool failure_known = asked.look == Actions::kExamineFailure;
  if (!failure_known) TakeLook();
  // A crash's line is read from the stack, and this look may have read that just before the crash.
  if (failure_known || LastShowsANewCrash(snapshot_.looks)) ExamineFailure(failure_known);
  SettleChecks();
  Actions actions = monitor_.Step(&verdict_, Clock::now());
  actions.restarted = asked.restarted;
  actions.notices.insert(actions.notices.begin(), asked.notices.begin(), asked.notices.end());
  return actions;
}

void Observer::LookUntilSettled() {
  job_.Renumber();
  monitor_.Step(job_.Roster().TakePulse(), Clock::now());
  for (Event event = Question{true}; !Step(event).settled; event = Tick()) {
    const Instant began = Clock::now();
    std::this_thread::sleep_for(10ms);
    paused_ += Clock::now() - began;
  }
  AddDetails();
  if (std::ranges::count(verdict_.findings, Kind::kStraggler, &Finding::kind) > 0)
    AddProfiles(1500ms);
}

void Observer::Forget() {
  verdict_ = {};
  snapshot_ = {.live = true, .knocks = std::vector<KnockAnswer>()};
  sampled_ = parked_ = {};
  start_ = Clock::now();
}

// Two equal stacks do not show that a rank has stayed there, when no records say so.
void Observer::Sample() {
  RankSet ranks = RankSet::FirstN(snapshot_.world_size);
  for (const StackGroup& group : snapshot_.looks.back().stacks) {
    // Its stack alone says whom it waits for.
    if (InInitProcessGroup(group.frames)) ranks = ranks - group.ranks;
  }
  if (ranks.empty()) return;
  job_.Profile(
      job_.PlanProfile({.duration_ns = Nanoseconds(750ms), .rate_hz = 97}),
      [&](const RankProfile& profile) {
        sampled_.Add(profile.rank);
        if (StaysOnOneLine(profile)) parked_.Add(profile.rank);
      },
      {}, ranks & RankSet::FirstN(job_.Roster().WorldSize()));
}

void Observer::TakeLook() {
  constexpr size_t kLooksKept = 4;
  if (!KeepRanks(snapshot_.worlds, job_.Renumber())) Forget();
  std::vector<Look>& looks = snapshot_.looks;
  const Instant began = Clock::now();
  const bool first = looks.empty();
  const Rank size = first ? job_.Roster().WorldSize() : snapshot_.world_size;
  // Only native frames tell a wait that leaves no record from any other, and a rank without
  // PyTorch's records may have no other frames.
  const bool native = (!verdict_.findings.empty() && !IsBlameless(verdict_.findings[0].kind)) ||
                      (first ? monitor_.Asked() && !AnyHasJoined(job_.Roster())
                             : !verdict_.facts->recorded &&
                                   (monitor_.Asked() || (snapshot_.world_size > 1 &&
                                                         !verdict_.facts->standing.empty())));
  // This first saves memory, but the watchdog needs its last verdict if the next look fails.
  if (!options_.lasting) verdict_ = {};
  // Work is measured over the last three, or two where each takes seconds.
  const size_t measured = size > kMostRanksInQuickLook ? 2 : 3;
  if (looks.size() >= measured && std::ranges::none_of(looks.back().activity, &Activity::reports))
    looks[looks.size() - measured].activity = std::vector<Activity>();
  Look look = LookAt(job_,
                     {DepthFor(size),
                      {.activity = true, .native = native, .never_pause = !options_.may_pause},
                      size <= kMostInFull && (!first || options_.lasting)},
                     snapshot_);
  verdict_ = {};
  if (!first) looks.back().collectives = std::vector<RankCollectives>();
  const auto moves = [](const auto& entry) { return !entry.second.info.idle; };
  if (!first && size > kMostInFull && std::ranges::any_of(look.directory, moves))
    AddRecords(ChooseWitnesses(look.summary), look);
  look.seconds = Seconds(began - start_);
  look.sampled = std::exchange(sampled_, {});
  look.parked = std::exchange(parked_, {});
  if (!first) look.parked = look.parked - WokenFromTheirWait(looks.back(), look);
  if (options_.lasting && looks.size() == kLooksKept) looks.erase(looks.begin());
  looks.push_back(std::move(look));
  AddHistories({});
  snapshot_.close_ups.clear();
  snapshot_.holdings = {};
  snapshot_.details.clear();
  snapshot_.devices.clear();
  snapshot_.counted_groups.clear();
  snapshot_.profiles.clear();
  if (looks.back().unheard.empty()) snapshot_.knocks.emplace();
  monitor_.Brief(snapshot_, Clock::now());
  Rejudge();
}

void Observer::AddHistories(const RankSet& also) try {
  snapshot_.steps.clear();
  snapshot_.steps =
      job_.Histories((PanelOf(snapshot_.worlds) | also) - snapshot_.looks.back().unheard);
} catch (const Error&) {
  // The look stands without them.
}

void Observer::AddRecords(RankSet ranks, Look& look) try {
  constexpr size_t kRecordsInAll = 500'000;
  for (const RankCollectives& records : look.collectives) ranks = ranks - RankSet{records.rank};
  if (ranks.empty()) return;
  const auto recent = static_cast<uint32_t>(std::max<size_t>(kRecordsInAll / ranks.size(), 64));
  std::ranges::move(job_.Collectives({recent}, ranks).answers,
                    std::back_inserter(look.collectives));
} catch (const Error&) {
  // The summary stands without them.
}

// The failed rank holds on for 2 s at most, and the job lasts only as long as it does.
void Observer::ExamineFailure(bool afresh) {
  const Duration timeout = job_.Timeout();
  job_.SetTimeout(FromSeconds(0.6 + job_.Roster().WorldSize() / 4000.0));
  if (afresh) {
    auto knocks = std::move(snapshot_.knocks);
    Forget();
    snapshot_.knocks = std::move(knocks);
    TakeLook();
  }
  // Meanwhile the others arrive in the operation that failed, or fail in their turn.
  AddProfiles(100ms);
  Snapshot earlier = snapshot_;
  const auto restarted = [&](const auto& entry) {
    if (!entry.second.info.ending) return false;
    const auto now = Find(snapshot_.looks.back().directory, entry.first);
    return !now || now->info.pid != entry.second.info.pid;
  };
  const auto knows_cause = [&] {
    const std::vector<Failure>& failures = verdict_.facts->failures;
    return !failures.empty() && !failures.back().outright.empty();
  };
  const bool knew_cause = knows_cause();
  bool better = false;
  try {
    TakeLook();
    // A rank's clean-up may fail its peers before it has told of its own exception.
    better =
        (snapshot_.looks.back().summary.rows.size() >= earlier.looks.back().summary.rows.size() ||
         (!knew_cause && knows_cause())) &&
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
  if (!verdict_.facts->failures.empty() && !verdict_.facts->failures.back().outlived &&
      verdict_.facts->watched_seconds < 2)
    return;  // There is no time.
  if (Clock::now() > knocked_at_ + 4s && FetchKnocks(job_, verdict_, snapshot_)) {
    knocked_at_ = Clock::now();
    Rejudge();
  }
  // Most pauses of a healthy job are over before they are worth following.
  FollowWaits(monitor_.Asked() ? 0.5 : 1.5);
  AskBeneath();
  // Nothing waits for the verdict on a job that runs on, and it will overwrite those records.
  const bool runs_on = std::ranges::any_of(verdict_.findings, [](const Finding& one) {
    return one.kind == Kind::kMismatch && one.waits.empty();
  });
  if (options_.lasting && runs_on && FetchCallSites(job_, verdict_, snapshot_)) Rejudge();
} catch (const Error&) {
  // Those checks stay unknown.
}

void Observer::AddDetails() {
  if (verdict_.findings.empty()) return;
  const RankSet with_devices = WhoseDevicesToShow(verdict_);
  const RankSet nearest = NearestToTheCause(verdict_);
  try {
    if (FetchCallSites(job_, verdict_, snapshot_)) Rejudge();
    FollowWaits(0);
    const RankSet accused =
        (verdict_.Implicated() & verdict_.facts->all_ranks).FirstFew(kMostCulpritsAsked);
    if (!Within(accused, PanelOf(snapshot_.worlds))) {
      AddHistories(accused);
      Rejudge();
    }
    snapshot_.with_variables = options_.locals;
    snapshot_.details = FetchDetails(job_, verdict_, options_.locals);
    if (!with_devices.empty() && snapshot_.devices.empty())
      snapshot_.devices = job_.Devices(with_devices);
    // Records of another moment would not pair up with those of a moving job's witnesses.
    if (snapshot_.world_size > kMostInFull && verdict_.facts->recorded &&
        verdict_.facts->moving.empty())
      AddRecords(nearest, snapshot_.looks.back());
  } catch (const Error&) {
    // The verdict stands without the rest.
  }
  Rejudge();
}

void Observer::SetRepeats(bool repeats) {
  if (std::exchange(snapshot_.repeats, repeats) != repeats) Rejudge();
}

void Observer::AskBeneath() {
  const Facts& facts = *verdict_.facts;
  if (!facts.compared) return;
  const bool clocks = facts.UsesGpus() && !facts.moving.empty() && Clock::now() >= clocks_due_;
  if (FetchDevicesAndCounts(job_, verdict_, clocks, snapshot_)) Rejudge();
  if (clocks && verdict_.facts->throttled.empty())
    clocks_due_ = Clock::now() + FromSeconds(40 + snapshot_.world_size / 100.0);
}

// Each answer can lead on to other ranks.
void Observer::FollowWaits(double least_seconds) {
  constexpr int kMostRounds = 4;
  bool news = true;
  for (int round = 0; news && round < kMostRounds; ++round) {
    news = false;
    for (const auto add : {FetchHolders, FetchCloseUps}) {
      if (!add(job_, verdict_, least_seconds, snapshot_)) continue;
      news = true;
      Rejudge();
    }
  }
}

void Observer::AddProfiles(Duration duration) try {
  const RankSet wanted = WorthAProfile(verdict_);
  if (wanted.empty()) return;
  std::vector<RankProfile> profiles;
  // A rate that shares no rhythm with a step of a round length.
  job_.Profile(
      job_.PlanProfile({.duration_ns = Nanoseconds(duration), .rate_hz = 197}),
      [&](const RankProfile& profile) { profiles.push_back(profile); }, {}, wanted);
  snapshot_.profiles = std::move(profiles);
  Rejudge();
} catch (const Error&) {
  // The verdict stands without them.
}

}  // namespace hangscope
