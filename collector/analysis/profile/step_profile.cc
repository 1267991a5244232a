#include "collector/analysis/profile/step_profile.h"

#include "collector/analysis/profile/traffic.h"
#include "schemas/summary/operations.h"
#include "schemas/summary/spots.h"
#include "schemas/summary/step_finder.h"
#include "schemas/summary/traits.h"

namespace hangscope {
namespace {

Interval SpanOf(const SpotSample& sample) {
  return {sample.time_ns, sample.time_ns + static_cast<int64_t>(1e9 * sample.seconds)};
}

// Gloo records no end, but its caller waits until then: at once, or by the end of backward. 0 if
// that was too short to be sampled.
int64_t EndOfWait(const Timeline& timeline, int64_t time_ns) {
  const auto holds = [&](const SpotSample& one) {
    const Spot& spot = timeline.spots[one.spot];
    return spot.state == Spot::kWaiting || spot.phase == Phase::kBackward;
  };
  const auto& samples = timeline.samples;
  auto first = std::ranges::upper_bound(samples, time_ns, {}, &SpotSample::time_ns);
  if (first != samples.begin() && holds(first[-1])) --first;
  const auto end = std::find_if_not(first, samples.end(), holds);
  return end == first || end == samples.end() ? 0 : end->time_ns;
}

}  // namespace

Timeline TimelineOf(const RankProfile& profile, const std::vector<Stay>& stays, int64_t start_ns) {
  Timeline timeline;
  const auto main = std::ranges::find(profile.threads, true, &ThreadProfile::main);
  if (main == profile.threads.end()) return timeline;
  const bool on_gpu =
      profile.collectives &&
      std::ranges::any_of(profile.collectives->groups, [](const ProcessGroup& group) {
        return TraitsOf(group).host_runs_ahead;
      });
  std::map<std::tuple<int32_t, Rest, bool>, uint32_t> spots;
  auto rest = profile.rests.begin();
  auto stay = stays.begin();
  int64_t pending_until = INT64_MIN;
  for (size_t i = 0; i + 1 < main->changes.size(); ++i) {
    const int32_t node = main->changes[i].node;
    for (int64_t from = main->changes[i].offset_ns, to = 0; from < main->changes[i + 1].offset_ns;
         from = to) {
      while (rest != profile.rests.end() && rest->offset_ns <= from) ++rest;
      to = std::min(main->changes[i + 1].offset_ns,
                    rest == profile.rests.end() ? INT64_MAX : rest->offset_ns);
      for (; stay != stays.end() && stay->span.begin <= start_ns + from; ++stay)
        pending_until = std::max(pending_until, stay->waiting_until);
      const Circumstances now{rest == profile.rests.begin() ? Rest::kNone : rest[-1].rest,
                              pending_until > start_ns + from, on_gpu};
      const auto [spot, added] = spots.try_emplace({node, now.rest, now.pending}, spots.size());
      if (added) timeline.spots.push_back(SpotOf(StackOf(profile, node), now));
      timeline.samples.push_back(
          {start_ns + from, static_cast<float>(to - from) / 1e9F, spot->second});
    }
  }
  return timeline;
}

SpotShares SharesWithin(const Timeline& timeline, Interval window) {
  std::vector<double> times(timeline.spots.size());
  double total = 0;
  for (const SpotSample& sample : timeline.samples) {
    const auto length = static_cast<double>(SpanOf(sample).Within(window).Length());
    times[sample.spot] += length;
    total += length;
  }
  SpotShares shares;
  for (size_t i = 0; i < times.size(); ++i) {
    if (times[i] > 0) shares[timeline.spots[i]] += times[i] / total;
  }
  return shares;
}

WindowSteps StepsWithin(const std::vector<int64_t>& ends, const Timeline& timeline,
                        Interval window) {
  constexpr float kSampleSeconds = 0.01F;
  OptimizerTurns turns;
  for (const SpotSample& sample : timeline.samples) {
    if (timeline.spots[sample.spot].phase != Phase::kOptimizer) continue;
    const int64_t rounds = std::ranges::upper_bound(ends, sample.time_ns) - ends.begin();
    for (int i = 0; i < 3 && static_cast<float>(i) * kSampleSeconds < sample.seconds; ++i)
      turns.Saw(rounds);
  }
  const ptrdiff_t per_step = turns.RoundsPerStep();
  const auto first = std::ranges::lower_bound(ends, window.begin);
  const auto last = std::ranges::upper_bound(ends, window.end);
  const auto seconds = [](int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; };
  if (const ptrdiff_t count = (last - first - 1) / per_step; count > 0) {
    const Interval whole{*first, first[count * per_step]};
    return {whole, static_cast<double>(count),
            seconds(whole.Length()) / static_cast<double>(count)};
  }
  return {window, 0, ends.size() < 3 ? 0 : seconds(ends.back() - ends.end()[-3]) / 2};
}

TrafficByCall TrafficOf(const RankCollectives& records, const Timeline& timeline, Interval window) {
  TrafficByCall traffic;
  std::map<Traffic*, std::vector<Interval>> flights;
  std::map<std::pair<uint32_t, uint32_t>, Traffic*> by_call;
  Interval waited;
  for (const CollectiveRecord& record : records.records) {
    const int64_t arrival = ArrivalOf(record);
    if (arrival <= window.begin || arrival > window.end) continue;
    const Call& call = records.calls[record.call];
    const ProcessGroup& group = records.groups[record.group];
    Traffic*& sum = by_call[{record.call, record.group}];
    if (sum == nullptr) sum = &traffic[{call.operation, group.description}];
    const auto bytes = static_cast<double>(std::max(BytesOf(call.inputs), BytesOf(call.outputs)));
    sum->calls += 1;
    sum->bytes += bytes;
    if (const auto [algorithm, bus] = BandwidthOf(call, group, 1); algorithm > 0)
      sum->bus_factor = bus / algorithm;
    int64_t end = arrival + DeviceNs(record);
    if (end == arrival && !TraitsOf(group).host_runs_ahead) {
      if (record.finished_ns == 0 && arrival >= waited.end)
        waited = {arrival, std::max(EndOfWait(timeline, arrival), arrival)};
      end = record.finished_ns != 0 ? record.finished_ns : waited.end;
      sum->exact &= record.finished_ns != 0;
    }
    if (end <= arrival) continue;
    sum->timed_bytes += bytes;
    flights[sum].push_back({arrival, end});
  }
  for (auto& [sum, spans] : flights)
    sum->seconds = static_cast<double>(Covered(std::move(spans))) / 1e9;
  return traffic;
}

void StepProfiler::Add(const WindowSteps& steps, const SpotShares& spots,
                       std::optional<double> exposed, const TrafficByCall& traffic) {
  constexpr size_t kMostSpots = 4096;
  constexpr size_t kMostCalls = 256;
  sum_.step_seconds += steps.seconds;
  sum_.steps += steps.count;
  with_steps_ += steps.seconds > 0 ? 1 : 0;
  for (const auto& [spot, share] : spots) {
    const bool has_room = sum_.spots.size() < kMostSpots || sum_.spots.contains(spot);
    sum_.spots[has_room ? spot : Spot{spot.phase, spot.state}] += share;
  }
  with_spots_ += spots.empty() ? 0 : 1;
  if (exposed) sum_.exposed = sum_.exposed.value_or(0) + *exposed;
  with_exposed_ += exposed ? 1 : 0;
  const double units =
      static_cast<double>(steps.whole.Length()) / 1e9 / (steps.seconds > 0 ? steps.seconds : 1);
  for (const auto& [call, its] : traffic) {
    if (sum_.traffic.size() == kMostCalls && !sum_.traffic.contains(call)) continue;
    Traffic& sum = sum_.traffic[call];
    sum = {sum.calls + its.calls / units,
           sum.bytes + its.bytes / units,
           sum.timed_bytes + its.timed_bytes,
           sum.seconds + its.seconds,
           sum.exact && its.exact,
           its.bus_factor};
    ++callers_[call];
  }
}

StepProfile StepProfiler::Mean() const {
  StepProfile mean{sum_.step_seconds / std::max(with_steps_, 1.0),
                   sum_.steps / std::max(with_steps_, 1.0),
                   {},
                   sum_.exposed,
                   sum_.traffic};
  AddShares(sum_.spots, 1 / std::max(with_spots_, 1.0), mean.spots);
  if (mean.exposed) *mean.exposed /= with_exposed_;
  for (auto& [call, traffic] : mean.traffic) {
    traffic.calls /= callers_.at(call);
    traffic.bytes /= callers_.at(call);
  }
  return mean;
}

}  // namespace hangscope
