#include "collector/analysis/profile/time_use.h"

#include "collector/analysis/sources/frames.h"

namespace hangscope {
namespace {

constexpr double kLeastDifference = 0.1;

// Samples see the waits that leave no record, and the transfer that follows the last arrival.
void AddSampledWaits(const RankProfile& profile, int64_t start_ns, std::vector<Interval>& waits) {
  const auto main = std::ranges::find(profile.threads, true, &ThreadProfile::main);
  if (main == profile.threads.end()) return;
  std::map<int32_t, bool> waits_there;
  for (size_t i = 0; i + 1 < main->changes.size(); ++i) {
    const auto [offset_ns, node] = main->changes[i];
    const auto [known, added] = waits_there.try_emplace(node);
    if (added) known->second = InCommunication(StackOf(profile, node));
    if (known->second)
      waits.push_back({start_ns + offset_ns, start_ns + main->changes[i + 1].offset_ns});
  }
}

void AddUse(const TimeUse& use, double weight, TimeUse& sum) {
  sum.seconds += weight * use.seconds;
  sum.waiting += weight * use.waiting;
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

TimeUse WaitsOf(const RankProfile& profile, const std::vector<Stay>& stays, Interval window) {
  TimeUse use{static_cast<double>(window.Length()) / 1e9};
  const auto share = [&](int64_t nanoseconds) {
    return static_cast<double>(nanoseconds) /
           static_cast<double>(std::max<int64_t>(window.Length(), 1));
  };
  std::vector<Interval> waits;
  int64_t explained_until = window.begin;
  for (const Stay& stay : stays) {
    waits.push_back(Interval{stay.span.begin, stay.waiting_until}.Within(window));
    const Interval held =
        Interval{stay.span.begin, stay.held_until}.Within({explained_until, window.end});
    if (stay.held_by.empty() || held.Length() == 0) continue;
    use.waited_for[stay.held_by] += share(held.Length());
    explained_until = held.end;
  }
  AddSampledWaits(profile, window.begin, waits);
  use.waiting = share(Covered(std::move(waits)));
  return use;
}

std::optional<GpuTime> GpuTimeOf(const RankProfile& profile, int64_t duration_ns) {
  GpuTimer timer;
  for (const GpuEvent& event : profile.gpu) {
    const Interval span{event.begin_ns, event.end_ns};
    if (event.kind == GpuEvent::kKernel)
      timer.AddKernel(event.device, profile.names[event.name], span);
    if (event.kind == GpuEvent::kCopy || event.kind == GpuEvent::kMemset)
      timer.AddCopy(event.device, span);
  }
  return timer.Over({0, duration_ns});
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
