#include "collector/analysis/profile/time_use.h"

#include "schemas/summary/traits.h"

namespace hangscope {
namespace {

constexpr double kLeastDifference = 0.1;

void AddUse(const TimeUse& use, double weight, TimeUse& sum) {
  sum.seconds += weight * use.seconds;
  sum.waiting += weight * use.waiting;
  sum.blocked += weight * use.blocked;
  for (const auto& [ranks, share] : use.waited_for) sum.waited_for[ranks] += weight * share;
  AddShares(use.shares, weight, sum.shares);
  if (!use.gpu) return;
  if (!sum.gpu) sum.gpu.emplace();
  for (double GpuTime::*part :
       {&GpuTime::compute, &GpuTime::communication, &GpuTime::overlap, &GpuTime::idle})
    *sum.gpu.*part += weight * *use.gpu.*part;
}

// The greatest difference in any share, from the mean of `count` ranks.
double Distance(const TimeUse& use, const TimeUse& total, double count) {
  double most = std::abs(use.waiting - total.waiting / count);
  if (use.gpu.has_value() != total.gpu.has_value()) return 1;
  if (use.gpu) most = std::max(most, std::abs(use.gpu->compute - total.gpu->compute / count));
  Shares differences = use.shares;
  AddShares(total.shares, -1 / count, differences);
  for (const auto& [frame, difference] : differences) most = std::max(most, std::abs(difference));
  return most;
}

}  // namespace

TimeUse WaitsOf(const RankProfile& profile, const Timeline& timeline,
                const std::vector<Stay>& stays, Interval window) {
  TimeUse use{static_cast<double>(window.Length()) / 1e9};
  const auto share = [&](int64_t nanoseconds) {
    return static_cast<double>(nanoseconds) /
           static_cast<double>(std::max<int64_t>(window.Length(), 1));
  };
  std::vector<Interval> waits;
  int64_t explained_until = window.begin;
  for (const Stay& stay : stays) {
    // On the CPU, samples tell a wait from a collective that overlaps the work.
    const RankCollectives& records = *profile.collectives;
    if (timeline.samples.empty() ||
        TraitsOf(records.groups[records.records[stay.record].group]).host_runs_ahead)
      waits.push_back(Interval{stay.span.begin, stay.waiting_until}.Within(window));
    const Interval held =
        Interval{stay.span.begin, stay.held_until}.Within({explained_until, window.end});
    if (stay.held_by.empty() || held.Length() == 0) continue;
    use.waited_for[stay.held_by] += share(held.Length());
    explained_until = held.end;
  }
  for (const auto& [time_ns, seconds, spot] : timeline.samples) {
    const Interval span{time_ns, time_ns + static_cast<int64_t>(1e9 * seconds)};
    if (timeline.spots[spot].state == Spot::kWaiting) waits.push_back(span);
    if (timeline.spots[spot].state == Spot::kBlocked) use.blocked += share(span.Length());
  }
  use.waiting = share(Covered(std::move(waits)));
  use.blocked = std::min(use.blocked, 1 - use.waiting);
  for (auto& [ranks, its_share] : use.waited_for) its_share = std::min(its_share, use.waiting);
  return use;
}

GpuTimer GpuTimerOf(const RankProfile& profile, int64_t start_ns) {
  GpuTimer timer;
  for (const GpuEvent& event : profile.gpu) {
    const Interval span{start_ns + event.begin_ns, start_ns + event.end_ns};
    if (event.kind == GpuEvent::kKernel)
      timer.AddKernel(event.device, profile.names[event.name], span);
    if (event.kind == GpuEvent::kCopy || event.kind == GpuEvent::kMemset)
      timer.AddCopy(event.device, span);
  }
  return timer;
}

void Classifier::Add(Rank rank, const TimeUse& use, double noise, bool apart) {
  noise_ = std::max(noise_, noise);
  Sum* nearest = nullptr;
  double least = 0;
  for (Sum& sum : sums_) {
    const double distance = Distance(use, sum.total, static_cast<double>(sum.ranks.size()));
    if (sum.apart != apart || (nearest != nullptr && distance >= least)) continue;
    nearest = &sum;
    least = distance;
  }
  if (nearest == nullptr || (least > kLeastDifference + noise && sums_.size() < kMostClasses))
    nearest = &sums_.emplace_back(Sum{.apart = apart});
  nearest->ranks.Add(rank);
  AddUse(use, 1, nearest->total);
}

std::vector<RankClass> Classifier::Classes() const {
  constexpr size_t kMostDifferences = 3;
  std::vector<const Sum*> order;
  Shares all;
  size_t count = 0;
  for (const Sum& sum : sums_) {
    order.push_back(&sum);
    AddShares(sum.total.shares, 1, all);
    count += sum.ranks.size();
  }
  std::ranges::sort(order, {}, [](const Sum* sum) {
    return std::tuple(!sum->apart, sum->ranks.size(), sum->ranks.First());
  });
  std::vector<RankClass> classes;
  for (const Sum* sum : order) {
    RankClass& found = classes.emplace_back(RankClass{sum->ranks});
    AddUse(sum->total, 1 / static_cast<double>(sum->ranks.size()), found.use);
    if (count == sum->ranks.size()) continue;
    const double weight = 1 / static_cast<double>(count - sum->ranks.size());
    Shares others;
    AddShares(all, weight, others);
    AddShares(sum->total.shares, -weight, others);
    for (auto& [frame, share] : others) share = std::max(share, 0.0);
    found.differs_in = Excesses(found.use.shares, others, kLeastDifference / 2 + noise_);
    found.differs_in.resize(std::min(found.differs_in.size(), kMostDifferences));
  }
  return classes;
}

}  // namespace hangscope
