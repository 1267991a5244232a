#include "collector/analysis/profile/profile_analysis.h"

#include <cmath>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/sources.h"
#include "collector/analysis/verdict/decide.h"

namespace hangscope {
namespace {

// For the rule on stragglers, over all ranks.
constexpr size_t kRecordsKept = 400'000;
// On a crowded host any rank can be late for a moment, so less than the usual watch will do only
// for one that plainly does something that its peers do not.
constexpr double kLeastExplainedSeconds = 0.4;
constexpr double kPlainExcess = 0.25;

}  // namespace

ProfileAnalysis::ProfileAnalysis(Interval window, size_t rank_count, Worlds worlds)
    : window_(window),
      records_kept_(std::max<size_t>(kRecordsKept / std::max<size_t>(rank_count, 1), 32)),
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
  facts_->moving = facts_->world;  // The window itself has seen them arrive.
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
  TimeUse use = WaitsOf(profile, stays, sampled ? window_ : times->window);
  conclusion_.stuck |= stays.empty() && use.waiting > 0.9;
  use.shares = sampled ? SharesOf(profile) : times->shares;
  std::erase_if(use.shares, [](const auto& entry) { return entry.second < 0.005; });
  use.gpu = GpuTimeOf(profile, window_.Length());
  if (!use.gpu && times != nullptr) use.gpu = times->gpu;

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

ProfileConclusion ProfileAnalysis::Conclude() const {
  ProfileConclusion conclusion = conclusion_;
  conclusion.classes = classifier_.Classes();
  if (claims_.empty()) return conclusion;

  std::vector<Claim> claims = claims_;
  Shares usual;
  AddShares(peers_shares_, 1 / static_cast<double>(std::max<size_t>(peers_, 1)), usual);
  Policy policy{.waived = {Check::kSeenTwice}};
  if (const std::vector<LostTime> lost = Excesses(culprits_shares_, usual); !lost.empty()) {
    PointAt(lost.front(), claims.front());
    if (lost.front().share - lost.front().peers_share > kPlainExcess)
      policy.least_watch_seconds = kLeastExplainedSeconds;
  }
  conclusion.verdict = Decide(facts_, WaitGraph(*facts_), std::move(claims), policy);
  conclusion.snapshot = history_;
  return conclusion;
}

std::vector<Stay> ProfileAnalysis::StaysOf(const RankProfile& profile) const {
  return profile.collectives ? meetings_.StaysOf(*profile.collectives) : std::vector<Stay>();
}

}  // namespace hangscope
