#include "collector/monitor/pace_news.h"

namespace hangscope {

bool PaceNews::IsNews(Rank world, const Slowdown& change) const {
  return !slowdowns_.contains(world) ||
         change.step_seconds >= kLeastSlowdown * slowdowns_.at(world).change.step_seconds;
}

bool PaceNews::OnTrends(std::span<const Trend> trends, std::vector<Notice>& notices) {
  constexpr double kNotableShare = 0.1;
  bool news = false;
  for (const Trend& trend : trends) {
    news |= trend.slowdown && IsNews(trend.first_rank, *trend.slowdown);
    if (trend.lost_share >= lost_share_ + kNotableShare) {
      lost_share_ = trend.lost_share;
      news = true;
    }
    const auto told = slowdowns_.find(trend.first_rank);
    if (told == slowdowns_.end()) continue;
    auto& [change, count] = told->second;
    const double added = change.step_seconds - change.step_seconds_before;
    const bool back = !trend.slowdown && trend.step_seconds > 0 &&
                      trend.step_seconds < change.step_seconds_before + added / 3;
    count = back ? count + 1 : 0;
    if (count < 2) continue;
    notices.push_back({Notice::kBackToSpeed, {}, trend.step_seconds});
    slowdowns_.erase(told);
  }
  return news;
}

bool PaceNews::Tell(const Finding& finding) {
  if (const auto* slowdown = std::get_if<SlowdownDetail>(&finding.detail)) {
    if (!IsNews(slowdown->first_rank, slowdown->change)) return false;
    slowdowns_[slowdown->first_rank] = {slowdown->change};
    return true;
  }
  if (finding.price < 2 * prices_[finding.kind]) return false;
  prices_[finding.kind] = finding.price;
  return true;
}

}  // namespace hangscope
