#include "collector/trace/read/trace_runs.h"

#include <set>

#include "collector/analysis/profile/clock_aligner.h"
#include "collector/gather/files/eras.h"

namespace hangscope {

std::vector<int64_t> AgesOfTraces(const std::vector<Interval>& spans,
                                  const std::vector<Rank>& ranks,
                                  const std::function<RankCollectives(size_t)>& collectives_of) {
  // Members end a collective together. Two runs drift apart, however alike their steps are.
  constexpr int64_t kMostSpreadNs = 2'000'000;
  // Where no collective can tell. Such a trace blames nobody, so little is at stake.
  constexpr int64_t kMostUnprovenSkewNs = 60'000'000'000;
  std::vector<int64_t> ages(spans.size());
  const std::vector<Era> eras = ErasOf(spans, 0);
  if (eras.size() < 2) return ages;

  ClockAligner aligner;
  std::set<Rank> taken;
  for (const Era& era : eras) {
    const int64_t gap_ns = eras.front().span.begin - era.span.end;
    bool belongs = gap_ns < kMostSkewNs && std::ranges::none_of(era.files, [&](size_t i) {
                     return taken.contains(ranks[i]);
                   });
    std::optional<ClockAligner::Fit> fit;
    for (size_t i = 0; belongs && !fit && !taken.empty() && i < era.files.size(); ++i)
      fit = aligner.Compare(collectives_of(era.files[i]));
    belongs &=
        fit ? fit->consistent && fit->clock.error_ns < kMostSpreadNs : gap_ns < kMostUnprovenSkewNs;
    for (const size_t file : era.files) {
      if (belongs) {
        taken.insert(ranks[file]);
        aligner.Place(collectives_of(file), fit ? fit->clock.offset_ns : 0);
      } else {
        ages[file] = eras.front().span.end - spans[file].end;
      }
    }
  }
  return ages;
}

}  // namespace hangscope
