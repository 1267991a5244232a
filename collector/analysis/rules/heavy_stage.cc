// `heavy_stage`: a pipeline goes at the pace of the stage that has the most to do. That is how the
// model was split, and no rank's fault.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

// That of the middle rank, or else the lower one, since one of them may be a straggler.
const Workload* UsualIn(const Facts& facts, const RankSet& stage) {
  std::vector<const Workload*> known;
  for (const auto& [rank, workload] : facts.workloads) {
    if (stage.Contains(rank)) known.push_back(&workload);
  }
  std::ranges::sort(known, {}, &Workload::work);
  return known.empty() ? nullptr : known[(known.size() - 1) / 2];
}

std::optional<Claim> Weigh(const Facts& facts, const Pipeline& pipeline) {
  // A stage that seems never to work has only posted its recvs ahead.
  constexpr double kLeastWork = 0.03;
  std::vector<const Workload*> stages;
  double total = 0;
  double total_noise = 0;
  for (const RankSet& stage : pipeline) {
    stages.push_back(UsualIn(facts, stage));
    if (stages.back() == nullptr || stages.back()->work < kLeastWork) return std::nullopt;
    total += stages.back()->work;
    total_noise += stages.back()->noise;
  }
  const size_t index = std::ranges::max_element(stages, {}, &Workload::work) - stages.begin();
  const Workload& heavy = *stages[index];
  const auto count = static_cast<double>(stages.size());
  const double others = (total - heavy.work) / (count - 1);
  const double others_noise = (total_noise - heavy.noise) / (count - 1);
  const double price = heavy.work - total / count;
  // Stages that take turns gain nothing from an even split.
  const bool overlap = total > 1 + 2 * (heavy.noise + others_noise) || heavy.work > 0.85;
  if (price < kLeastPrice || !overlap ||
      !BeyondNoise(heavy.work - others, heavy.noise, others_noise))
    return std::nullopt;

  SpotShares more = heavy.by_idle_time ? SpotShares() : heavy.spots;
  for (const Workload* stage : stages) {
    if (stage != &heavy) AddShares(stage->spots, -1 / (count - 1), more);
  }
  const LineShare excess = GreatestFunction(more);
  return Claim{
      .kind = Kind::kHeavyStage,
      .state = JobState::kSlow,
      .where = PlaceOf(excess),
      .detail = StageDetail{index, stages.size(), pipeline[index], heavy.work, others, excess},
      .price = price};
}

}  // namespace

std::vector<Claim> FindHeavyStages(const Facts& facts, const WaitGraph&) {
  std::vector<Claim> claims;
  for (const Pipeline& pipeline : facts.pipelines) {
    if (auto claim = facts.compared ? Weigh(facts, pipeline) : std::nullopt)
      claims.push_back(std::move(*claim));
  }
  return claims;
}

}  // namespace hangscope
