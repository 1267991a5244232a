#include "schemas/summary/step_finder.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "schemas/summary/operations.h"
#include "schemas/summary/period.h"

namespace hangscope {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;
constexpr size_t kBeatsKept = 8192;
constexpr float kMostScalars = 1024;

// Of those that recur.
float LargestOf(std::span<const Beat> beats, Beat::Kind kind) {
  std::array<float, 3> largest{};
  for (const Beat& beat : beats) {
    float& least = *std::ranges::min_element(largest);
    if (beat.kind == kind) least = std::max(least, beat.elements);
  }
  return std::ranges::min(largest);
}

// A few buckets of one size are told apart only by the pause before the first.
size_t BurstOf(std::span<const Beat> beats, std::span<const size_t> places) {
  constexpr size_t kLongestBurst = 8;
  // Longer ones are whole steps, and the pause an evaluation.
  constexpr int64_t kLongestGapNs = 50'000'000;
  const auto gap = [&](size_t back) {
    return beats[places[places.size() - 1 - back]].time_ns -
           beats[places[places.size() - 2 - back]].time_ns;
  };
  for (size_t burst = 2; burst <= kLongestBurst && 4 * burst < places.size(); ++burst) {
    size_t first = 0;
    for (size_t back = 1; back < burst; ++back) first = gap(back) > gap(first) ? back : first;
    int64_t between = INT64_MAX;
    int64_t within = 0;
    for (size_t back = 0; back < 4 * burst; ++back) {
      if (back % burst == first) between = std::min(between, gap(back));
      if (back % burst != first) within = std::max(within, gap(back));
    }
    if (between / 4 > within && within < kLongestGapNs) return burst;
  }
  return 1;
}

}  // namespace

Beat::Kind KindOfBeat(const Call& call) {
  if (call.p2p) return Beat::kTransfer;
  const std::string operation = OperationOf(call);
  return operation == "allreduce" || operation == "reducescatter" ? Beat::kReduction : Beat::kOther;
}

std::vector<Beat> BeatsOf(const RankCollectives& records) {
  std::vector<Beat> by_call;
  for (const Call& call : records.calls) {
    const size_t name = std::hash<std::string>()(call.operation) + call.peer;
    Beat& beat = by_call.emplace_back(Beat{.call = static_cast<uint32_t>(name),
                                           .shape = static_cast<uint32_t>(by_call.size()) << 16,
                                           .kind = KindOfBeat(call)});
    for (const TensorShape& input : call.inputs)
      beat.elements += static_cast<float>(ElementsOf(input));
  }
  std::vector<Beat> beats;
  for (const CollectiveRecord& record : records.records) {
    Beat& beat = beats.emplace_back(by_call[record.call]);
    beat.time_ns = ArrivalOf(record);
    beat.call += record.group;
  }
  return beats;
}

bool StepFinder::Pattern::ReducesGradients() const {
  return kind == Beat::kReduction && elements > kMostScalars;
}

// `places` are those of the last three rounds. A round begins after the longest gap that recurs.
void StepFinder::Pattern::Adopt(std::span<const Beat> beats, std::span<const size_t> places,
                                size_t period) {
  const auto at = [&](size_t i) -> const Beat& { return beats[places[i]]; };
  const auto gap = [&](size_t i) { return at(i).time_ns - at(i - 1).time_ns; };
  size_t first = period;
  for (size_t i = period; i < 2 * period; ++i) {
    if (std::min(gap(i), gap(i + period)) > std::min(gap(first), gap(first + period))) first = i;
  }
  for (size_t i = first; i < first + period; ++i) {
    symbols.push_back(SymbolOf(at(i)));
    elements += at(i).elements;
    id += 2 * symbols.back();
  }
  id |= 1;
  calls = static_cast<double>(places[first + period] - places[first]);
  fallbacks.resize(period);
  for (uint32_t i = 1, length = 0; i < period; ++i) {
    while (length > 0 && symbols[i] != symbols[length]) length = fallbacks[length - 1];
    fallbacks[i] = length += symbols[i] == symbols[length] ? 1 : 0;
  }
}

std::optional<StepFinder::Pattern> StepFinder::Learn(std::span<const Beat> beats, Beat::Kind kind) {
  // Sizes tell buckets and layers apart, unless they vary with the batch.
  for (const bool by_shape : {true, false}) {
    Pattern pattern{kind, std::min(LargestOf(beats, kind) / 8, kMostScalars), by_shape};
    std::vector<uint32_t> symbols;
    std::vector<size_t> places;
    for (size_t i = 0; i < beats.size(); ++i) {
      if (!pattern.Has(beats[i])) continue;
      symbols.push_back(pattern.SymbolOf(beats[i]));
      places.push_back(i);
    }
    size_t period = PeriodOf(symbols);
    if (period == 0) continue;
    if (period == 1 && kind == Beat::kReduction && beats[places.back()].elements > kMostScalars)
      period = BurstOf(beats, places);
    pattern.Adopt(beats, std::span(places).last(3 * period), period);
    return pattern;
  }
  return std::nullopt;
}

std::optional<StepFinder::Pattern> StepFinder::Learn(std::span<const Beat> beats) {
  std::optional<Pattern> reductions = Learn(beats, Beat::kReduction);
  if (reductions && reductions->ReducesGradients()) return reductions;
  // A loss may be reduced only every tenth step, but a recv and a send are only a micro-batch.
  std::optional<Pattern> transfers = Learn(beats, Beat::kTransfer);
  if (transfers && (!reductions || transfers->symbols.size() > 2)) return transfers;
  return reductions ? reductions : Learn(beats, Beat::kOther);
}

std::vector<RoundEnd> StepFinder::Add(std::span<const Beat> beats) {
  std::vector<RoundEnd> ends;
  if (beats.empty()) return ends;
  if (beats_.size() + beats.size() > kBeatsKept + kBeatsKept / 4 &&
      beats_.size() > kBeatsKept / 2) {
    const size_t kept = kBeatsKept - std::min(beats.size(), kBeatsKept / 2);
    beats_.erase(beats_.begin(),
                 beats_.end() - static_cast<ptrdiff_t>(std::min(kept, beats_.size())));
    from_start_ = false;
  }
  beats_.insert(beats_.end(), beats.begin(), beats.end());
  for (const Beat& beat : pattern_.id != 0 ? beats : beats.first(0)) Match(beat, ends);
  unconsidered_ += beats.size();
  if ((from_start_ && 8 * unconsidered_ >= beats_.size()) ||
      std::abs(beats_.back().time_ns - considered_ns_) >= 10 * kSecondNs)
    Reconsider(ends);
  return ends;
}

void StepFinder::Reconsider(std::vector<RoundEnd>& ends) {
  // Without gradients, a longer pattern is more likely that of an epoch.
  constexpr size_t kLongestPlainRound = 16;
  unconsidered_ = 0;
  considered_ns_ = beats_.back().time_ns;
  // An evaluation has a pattern of its own, so one gives way only after long.
  const int64_t patience = std::min(4 * (last_end_ns_ - adopted_ns_), 600 * kSecondNs);
  const auto since = std::ranges::find_if(beats_.rbegin(), beats_.rend(), [&](const Beat& beat) {
    return beat.time_ns <= last_end_ns_;
  });
  const std::span unmatched(since.base(), beats_.end());
  const bool stale = considered_ns_ - last_end_ns_ > patience &&
                     static_cast<double>(unmatched.size()) >= 3 * pattern_.calls;
  std::optional<Pattern> found = Learn(stale ? unmatched : std::span(beats_));
  if (!found || found->id == pattern_.id) return;
  const bool gradients = found->ReducesGradients();
  const bool wider =
      found->calls > pattern_.calls &&
      (found->kind != Beat::kOther || pattern_.kind == Beat::kOther) &&
      (gradients || found->kind == Beat::kTransfer || found->symbols.size() <= kLongestPlainRound);
  const bool better = gradients == pattern_.ReducesGradients() ? wider : gradients;
  if (!stale && !better) return;

  // Three rounds of a wrong pattern are no steps, but those of a job that has changed its shape
  // are.
  const bool recount = from_start_ && (!stale || patience < 10 * kSecondNs);
  const std::span replayed = recount || pattern_.id == 0 ? std::span(beats_) : unmatched;
  pattern_ = std::move(*found);
  adopted_ns_ = considered_ns_;
  if (recount) rounds_ = 0;
  matched_ = 0;
  calls_ = elements_ = 0;
  ends.clear();
  for (const Beat& beat : replayed) Match(beat, ends);
}

void StepFinder::Match(const Beat& beat, std::vector<RoundEnd>& ends) {
  calls_ += 1 + beat.missed;
  missed_ |= beat.missed > 0;
  if (beat.missed > 0) matched_ = 0;
  if (!pattern_.Has(beat)) return;
  elements_ += beat.elements;
  const uint32_t symbol = pattern_.SymbolOf(beat);
  while (matched_ > 0 && pattern_.symbols[matched_] != symbol)
    matched_ = pattern_.fallbacks[matched_ - 1];
  if (pattern_.symbols[matched_] == symbol) ++matched_;
  if (matched_ < pattern_.symbols.size()) return;

  // DDP reduces the same gradients in other buckets in its first step.
  const double rounds = missed_ ? calls_ / pattern_.calls
                        : rounds_ == 0 && pattern_.ReducesGradients()
                            ? elements_ / pattern_.elements
                            : 1;
  ends.push_back({last_end_ns_ = beat.time_ns, std::max<int64_t>(std::llround(rounds), 1)});
  rounds_ += ends.back().rounds;
  matched_ = 0;
  calls_ = elements_ = 0;
  missed_ = false;
}

void OptimizerTurns::Saw(int64_t rounds) {
  constexpr size_t kTurnsKept = 16;
  if (turns_.empty() || turns_.back().rounds != rounds) turns_.push_back({rounds, 0});
  ++turns_.back().samples;
  if (turns_.size() > kTurnsKept) turns_.erase(turns_.begin());

  // Sparse samples miss turns, and share a divisor by chance once in 2^n. Dense ones miss none.
  constexpr int kEnough = 9;
  constexpr int64_t kMostRounds = 1024;
  int64_t divisor = 0;
  int evidence = 0;
  int out_of_turn = 0;
  for (size_t i = 1; i < turns_.size(); ++i) {
    const int64_t gap = turns_[i].rounds - turns_[i - 1].rounds;
    divisor = std::gcd(divisor, gap);
    out_of_turn += gap % rounds_per_step_ != 0 ? 1 : 0;
    evidence += turns_[i].samples < 3 ? 1 : 5;
  }
  // An epoch may end with a short step.
  if (out_of_turn > 3) rounds_per_step_ = 1;
  if (rounds_per_step_ == 1 && evidence >= kEnough && divisor > 1 && divisor <= kMostRounds)
    rounds_per_step_ = static_cast<int32_t>(divisor);
}

}  // namespace hangscope
