// Keeps one rank's history in bounded memory. It does no I/O and reads no clock.
#pragma once

#include <deque>
#include <map>

#include "schemas/payloads/steps.h"
#include "schemas/summary/step_finder.h"

namespace hangscope {

class StepLedger {
 public:
  static constexpr size_t kMostSpans = 160;
  static constexpr size_t kMostSpots = 1024;
  static constexpr size_t kMostSpotsInSpan = 24;  // the rest lose their line
  static constexpr size_t kRecentSamples = 300;

  explicit StepLedger(int64_t started_ns) : started_ns_(started_ns) {}

  uint32_t Intern(Spot spot);
  void AddSample(const SpotSample& sample);
  void AddLoad(float starved_seconds, float foreign_seconds);
  // With every round that had ended by the last sample. `total` counts these too.
  void AddRounds(std::span<const RoundEnd> ends, uint32_t pattern, int64_t total);

  // All but `rank`, `reported` and a reported `step`.
  StepHistory Read(int64_t now_ns) const;

 private:
  using Tally = std::map<uint32_t, float>;

  void TakeSamples(int64_t until_ns, int64_t rounds);
  void SetBack(int64_t by_ns);
  void EndRound(const RoundEnd& end, uint32_t pattern);
  bool IsLong(double seconds) const;
  void Close();
  void Trim(StepSpan& span);

  int64_t started_ns_;
  std::vector<Spot> spots_;
  std::map<Spot, uint32_t> spot_ids_;
  std::deque<SpotSample> recent_;
  size_t untaken_ = 0;  // of those
  Tally in_round_;
  std::deque<double> last_rounds_;  // in seconds
  double usual_seconds_ = 0;
  int64_t long_round_ns_ = 0;  // when the last one ended
  int64_t rounds_ = 0;
  OptimizerTurns turns_;
  StepSpan open_;  // ends with the last round
  std::vector<StepSpan> spans_;
};

}  // namespace hangscope
