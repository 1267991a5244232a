#include "collector/analysis/profile/profile_analysis.h"

#include <cmath>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/sources.h"
#include "collector/analysis/verdict/decide.h"
#include "schemas/summary/operations.h"
#include "schemas/summary/step_finder.h"

namespace hangscope {
namespace {

// For the rule on stragglers, over all ranks.
constexpr size_t kRecordsKept = 400'000;
// On a crowded host any rank can be late for a moment, so less than the usual watch will do only
// for one that plainly does something that its peers do not.
constexpr double kLeastExplainedSeconds = 0.4;
constexpr double kPlainExcess = 0.25;
constexpr size_t kRanksWithSamples = 32;
constexpr double kLeastSteps = 3;
constexpr size_t kMostRoundsCompared = 256;

// The ranks all stand still as a step's last collective ends.
std::vector<int64_t> CutsOf(const RankCollectives& records, const std::vector<int64_t>& ends,
                            Interval window) {
  std::vector<int64_t> cuts;
  for (const CollectiveRecord& record : records.records) {
    const int64_t end = std::max(record.finished_ns, ArrivalOf(record));
    if (cuts.size() <= kMostRoundsCompared && end >= window.begin && end <= window.end &&
        (cuts.empty() || end > cuts.back()) && std::ranges::binary_search(ends, ArrivalOf(record)))
      cuts.push_back(end);
  }
  return cuts;
}

}  // namespace

void TraceTimes::MoveBack(int64_t offset_ns) {
  for (int64_t* time : {&window.begin, &window.end, &compute.window.begin, &compute.window.end})
    *time -= offset_ns;
  for (int64_t& end : step_ends) end -= offset_ns;
}

ProfileAnalysis::ProfileAnalysis(Interval window, size_t rank_count, Worlds worlds)
    : window_(window),
      records_kept_(std::max<size_t>(kRecordsKept / std::max<size_t>(rank_count, 1), 32)),
      one_in_((rank_count / kRanksWithSamples) | 1),
      meetings_(window),
      history_(new Snapshot{.live = true, .looks = {Look{}}, .worlds = std::move(worlds)}) {}

void ProfileAnalysis::Meet(const RankProfile& profile) {
  if (!profile.collectives) return;
  meetings_.Add(*profile.collectives);
  Look& look = history_->looks.front();
  RankCollectives& records = look.collectives.emplace_back(*profile.collectives);
  KeepRecentRecords(records, records_kept_);
  look.directory[profile.rank] = {
      {.pid = profile.pid}, profile.host, 0, {0, profile.clock.error_ns}};
  const Worlds& worlds = history_->worlds;
  history_->world_size =
      worlds.empty() ? std::max(history_->world_size, profile.rank + 1) : RankCount(worlds);
}

void ProfileAnalysis::FindStragglersOnce() {
  if (facts_) return;
  std::vector<RankCollectives>& ranks = history_->looks.front().collectives;
  for (RankCollectives& records : ranks) {
    // Where we do not know the members, the last that we see may not be the last.
    for (ProcessGroup& group : records.groups) group.misnumbered |= group.members.empty();
  }
  facts_ = ReadFacts(*history_);
  // The window itself has seen them arrive.
  facts_->moving = facts_->all_ranks;
  facts_->compared = true;
  AddLateness(*facts_);
  AddPipelines(*facts_);
  claims_ = FindStragglers(*facts_, WaitGraph(*facts_));
}

void ProfileAnalysis::Measure(const RankProfile& profile, const TraceTimes* times) {
  FindStragglersOnce();
  const bool sampled = profile.samples > 0 || times == nullptr;
  const std::vector<Stay> stays = StaysOf(profile);
  for (const Stay& stay : stays) {
    conclusion_.met |= stay.meeting != nullptr;
    conclusion_.stuck |= stay.end == Stay::kUnfinished &&
                         2 * (stay.waiting_until - stay.span.begin) > window_.Length();
  }
  Timeline timeline = TimelineOf(profile, stays, window_.begin);
  TimeUse use = WaitsOf(profile, timeline, stays, sampled ? window_ : times->window);
  conclusion_.stuck |= stays.empty() && use.waiting > 0.9;
  use.shares = sampled ? SharesOf(profile) : times->shares;
  std::erase_if(use.shares, [](const auto& entry) { return entry.second < 0.005; });
  const GpuTimer kernels = GpuTimerOf(profile, window_.begin);
  use.gpu = times != nullptr ? times->gpu : kernels.Over(window_);
  MeasureSteps(profile, times, std::move(timeline), use,
               times != nullptr ? times->compute : kernels.CurveOver(window_));

  const Claim* claim = claims_.empty() ? nullptr : claims_.data();
  if (claim != nullptr && claim->to_compare.Contains(profile.rank)) culprits_shares_ = use.shares;
  if (claim != nullptr && std::get<StragglerDetail>(claim->detail).peers.Contains(profile.rank)) {
    AddShares(use.shares, 1, peers_shares_);
    ++peers_;
  }
  const double noise =
      profile.samples > 0 ? 1 / std::sqrt(static_cast<double>(profile.samples)) : 0;
  classifier_.Add(profile.rank, use, noise,
                  claim != nullptr && claim->accused.Contains(profile.rank));
}

void ProfileAnalysis::MeasureSteps(const RankProfile& profile, const TraceTimes* times,
                                   Timeline timeline, const TimeUse& use,
                                   const ComputeCurve& compute) {
  static const RankCollectives kNone;
  const RankCollectives& records = profile.collectives ? *profile.collectives : kNone;
  std::vector<int64_t> ends;
  for (const RoundEnd& end : StepFinder().Add(BeatsOf(records))) ends.push_back(end.time_ns);
  std::ranges::sort(ends);
  const bool sampled = !timeline.samples.empty() || times == nullptr;
  const Interval window = sampled ? window_ : times->window;
  const WindowSteps steps =
      StepsWithin(sampled || times->step_ends.empty() ? ends : times->step_ends, timeline, window);
  Workload workload{.seconds = static_cast<double>(steps.whole.Length()) / 1e9,
                    .step_seconds = steps.seconds,
                    .starved = static_cast<double>(profile.starved_ns) /
                               static_cast<double>(std::max<int64_t>(window.Length(), 1)),
                    .spots = sampled ? SharesWithin(timeline, steps.whole) : times->phases};
  AddUp(static_cast<double>(profile.samples), workload);
  if (profile.rank % one_in_ == 0 || facts_->late.contains(profile.rank))
    facts_->glimpses[profile.rank] = {static_cast<double>(profile.samples), workload.spots};
  const bool on_gpu = facts_->UsesGpus();
  const auto exposed = use.gpu ? std::optional(use.gpu->communication - use.gpu->overlap)
                       : sampled && !on_gpu ? std::optional(workload.waiting)
                                            : std::nullopt;
  profiler_.Add(steps, workload.spots, exposed, TrafficOf(records, timeline, steps.whole));
  if (steps.count < kLeastSteps || !facts_->all_ranks.Contains(profile.rank)) return;

  if (!compute.seconds.empty()) {
    if (computed_.cuts_ns.empty()) computed_.cuts_ns = CutsOf(records, ends, window);
    const std::vector<int64_t>& cuts = computed_.cuts_ns;
    for (size_t i = 1; i < cuts.size(); ++i)
      computed_.work[profile.rank].push_back(
          static_cast<float>(compute.Within({cuts[i - 1], cuts[i]})));
    workload.work = compute.Within(steps.whole) / workload.seconds;
    // Uneven data evens out only over many steps.
    workload.noise = 0.07 / std::sqrt(steps.count);
    workload.starved = 0;
    workload.spots.clear();
  } else if (on_gpu || !sampled) {
    workload.work = 0;
    workload.by_idle_time = true;
  }
  if (profile.rank % one_in_ == 0) {
    workload.timeline = std::move(timeline);
  } else {
    workload.spots.clear();
  }
  facts_->workloads[profile.rank] = std::move(workload);
}

ProfileConclusion ProfileAnalysis::Conclude() {
  ProfileConclusion conclusion = conclusion_;
  conclusion.classes = classifier_.Classes();
  conclusion.steps = profiler_.Mean();
  // Kernels show all of a rank's work, and arrivals only what a collective lets through.
  if (computed_.work.size() > 1) {
    facts_->rounds = {std::move(computed_)};
  } else {
    AddRoundsByArrival(*facts_);
  }
  ExplainLateness(*facts_);
  const WaitGraph graph(*facts_);
  std::vector<Claim> claims = FindStragglers(*facts_, graph);
  const bool compared = !claims.empty() && !claims_.empty() && !claims.front().where &&
                        claims.front().to_compare == claims_.front().to_compare;
  for (Rule* rule : {FindHeavyStages, FindUnevenWork})
    std::ranges::move(rule(*facts_, graph), std::back_inserter(claims));
  if (claims.empty()) return conclusion;

  Shares usual;
  AddShares(peers_shares_, 1 / static_cast<double>(std::max<size_t>(peers_, 1)), usual);
  Policy policy{.waived = {Check::kSeenTwice}};
  if (const std::vector<LostTime> lost = Excesses(culprits_shares_, usual);
      compared && !lost.empty()) {
    PointAt(lost.front(), claims.front());
    if (lost.front().share - lost.front().peers_share > kPlainExcess)
      policy.least_watch_seconds = kLeastExplainedSeconds;
  }
  conclusion.verdict = Decide(facts_, graph, std::move(claims), policy);
  conclusion.snapshot = history_;
  return conclusion;
}

std::vector<Stay> ProfileAnalysis::StaysOf(const RankProfile& profile) const {
  return profile.collectives ? meetings_.StaysOf(*profile.collectives) : std::vector<Stay>();
}

}  // namespace hangscope
