#include "collector/gather/observe.h"

#include <thread>
#include <utility>

#include "collector/analysis/close_up.h"
#include "collector/analysis/lost_time.h"
#include "schemas/error.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr auto kPause = 1s;
constexpr double kLongestWatchSeconds = 10;
// Call sites and profiles cost the job something, so few ranks are asked.
constexpr size_t kMostCulpritsAsked = 4;

// A small job's whole history is cheap. A large one's is cut, so that a look stays this size.
uint32_t RecordsPerRank(Rank world_size) {
  constexpr Rank kRecordsPerLook = 2'000'000;
  return std::clamp(kRecordsPerLook / std::max(world_size, 1), 64, 2000);
}

Look TakeLook(LiveJob& job, uint32_t records, bool native, Rank& world_size) {
  auto [collectives, unanswered] = job.Collectives({records});
  // Only native frames tell a wait that leaves no record from any other.
  auto [stacks, without_stacks] = job.Stacks({.activity = true,
                                              .native = native || collectives.empty(),
                                              .never_pause = !collectives.empty()});
  // Asked last, since a request makes each agent look at its processes afresh.
  const RosterPage roster = job.Roster();
  world_size = roster.world_size;
  Look look{0, DirectoryOf(roster), std::move(stacks.groups), std::move(stacks.activity),
            std::move(collectives)};

  RankSet without_records;
  for (const Unanswered& item : unanswered) without_records |= item.ranks;
  for (const Unanswered& item : without_stacks) look.unheard |= item.ranks & without_records;
  RankSet unreachable;
  for (const Unanswered& item : roster.unreachable) unreachable |= item.ranks;
  look.unheard = look.unheard & unreachable;

  // A rank that has not joined a group has no records to give, and its stack says all there is.
  RankSet unjoined;
  for (const auto& [rank, placed] : look.directory) {
    if (!placed.info.joined && placed.info.state == RankState::kAlive) unjoined.Add(rank);
  }
  for (const auto& [ranks, reason] : unanswered)
    AddUnanswered(look.unanswered, ranks - unjoined, reason);
  for (const auto& [ranks, reason] : without_stacks)
    AddUnanswered(look.unanswered, ranks & unjoined, reason);
  return look;
}

// Two equal stacks do not show that a rank has stayed there, when no records say so.
void SampleUntil(LiveJob& job, Instant end, RankSet& sampled, RankSet& parked) {
  job.Profile(job.PlanProfile(std::max<Duration>(end - Clock::now() - 250ms, 500ms), 97),
              [&](const RankProfile& profile) {
                sampled.Add(profile.rank);
                if (StaysOnOneLine(profile)) parked.Add(profile.rank);
              },
              {});
}

RankSet FirstFew(const RankSet& ranks, size_t count) {
  std::vector<Rank> few = ranks.ToVector();
  few.resize(std::min(few.size(), count));
  return RankSet::Of(few);
}

RankSet Implicated(const Diagnosis& diagnosis) {
  RankSet ranks;
  for (const Finding& finding : diagnosis.findings) ranks |= finding.Implicated();
  return ranks;
}

// Returns whether it added anything.
bool FetchDetails(LiveJob& job, const Diagnosis& diagnosis, Snapshot& snapshot) {
  RankSet for_call_sites;
  RankSet for_profiles;
  for (const Finding& finding : diagnosis.findings) {
    if (finding.kind == Kind::kMismatch) for_call_sites |= finding.to_compare;
    if (finding.kind == Kind::kStraggler)
      for_profiles |= finding.to_compare | FirstFew(finding.waiting, 3);
  }
  try {
    for (const Finding& finding : diagnosis.findings) {
      if (!WantsCloseUp(finding) || snapshot.close_ups.size() == kMostCulpritsAsked) continue;
      snapshot.close_ups.push_back(
          job.Stacks({.all_threads = true, .helpers = true}, RankSet{finding.Implicated().First()})
              .answers);
    }
    if (!for_call_sites.empty()) {
      snapshot.with_call_sites =
          job.Collectives({.call_sites = true}, FirstFew(for_call_sites, 2 * kMostCulpritsAsked))
              .answers;
    }
    if (!for_profiles.empty()) {
      // A rate that shares no rhythm with a step of a round length.
      job.Profile(
          job.PlanProfile(1500ms, 197),
          [&](const RankProfile& profile) { snapshot.profiles.push_back(profile); }, {},
          for_profiles);
    }
  } catch (const Error&) {
    // The job has ended meanwhile, and the verdict stands without its line.
  }
  return !snapshot.with_call_sites.empty() || !snapshot.profiles.empty() ||
         !snapshot.close_ups.empty();
}

}  // namespace

Diagnosis Observe(LiveJob& job, const DiagnosisOptions& options) {
  const double patience =
      std::max(kLongestWatchSeconds, options.hang_after_seconds.value_or(0) + 2);
  Snapshot snapshot{.live = true};
  const Instant start = Clock::now();
  Diagnosis diagnosis;
  RankSet sampled;
  RankSet parked;
  for (bool sure = false; !sure;) {
    const Instant began = Clock::now();
    Look look = TakeLook(job, snapshot.looks.empty() ? 1 : RecordsPerRank(snapshot.world_size),
                         !diagnosis.findings.empty(), snapshot.world_size);
    look.seconds = Seconds(began - start);
    look.sampled = std::exchange(sampled, {});
    look.parked = std::exchange(parked, {});
    // An earlier look is needed only for where each rank stood.
    if (!snapshot.looks.empty()) {
      for (RankCollectives& records : snapshot.looks.back().collectives)
        KeepRecentRecords(records, 1);
    }
    snapshot.looks.push_back(std::move(look));

    const RankSet before = Implicated(diagnosis);
    diagnosis = Diagnose(snapshot, options);
    // Ranks answer moments apart, which can fake a fault once but not twice running.
    const bool repeated = (Implicated(diagnosis) - before).empty();
    sure = repeated && !diagnosis.wants_another_look;
    if (!sure && snapshot.looks.size() > 3 && snapshot.looks.back().seconds >= patience) {
      if (repeated) break;
      WithholdBlame(diagnosis, "The picture changes from look to look: ask again.");
      return diagnosis;
    }
    if (!sure && snapshot.looks.back().collectives.empty())
      SampleUntil(job, began + kPause, sampled, parked);
    if (!sure) std::this_thread::sleep_until(began + kPause);
  }
  return FetchDetails(job, diagnosis, snapshot) ? Diagnose(snapshot, options) : diagnosis;
}

}  // namespace hangscope
