// The `history` command: a rank's steps since it began, and where its main thread spent them.
#pragma once

#include <array>
#include <vector>

#include "schemas/payloads/stacks.h"

namespace hangscope {

enum class Phase : uint8_t {
  kInput,
  kForward,
  kBackward,
  kOptimizer,
  kCommunication,  // outside the others
  kEvaluation,
  kCheckpoint,
  kOther
};
inline constexpr size_t kPhaseCount = static_cast<size_t>(Phase::kOther) + 1;

// What is kept of a sampled stack.
struct Spot {
  enum State : uint8_t { kRunning, kBlocked, kWaiting, kCollecting };  // for other ranks; garbage

  Phase phase = Phase::kOther;
  State state = kRunning;
  Frame line;  // of the user's code; without a function if it is not known
  HANGSCOPE_ROW(phase, state, line)
  auto operator<=>(const Spot&) const = default;
};

struct SpotSample {
  int64_t time_ns = 0;
  float seconds = 0;  // that it stands for
  uint32_t spot = 0;
  HANGSCOPE_ROW(time_ns, seconds, spot)
};

struct Timeline {
  std::vector<Spot> spots;
  std::vector<SpotSample> samples;  // the oldest first
  HANGSCOPE_ROW(spots, samples)
};

// Sampled seconds.
struct SpotTime {
  uint32_t spot = 0;
  float in_steps = 0;
  float in_breaks = 0;
  HANGSCOPE_ROW(spot, in_steps, in_breaks)
};

// A round is one turn of the pattern of collectives, or one step by hangscope.progress. What is not
// spent in rounds is a break: an evaluation, a checkpoint or a stall.
struct StepSpan {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint32_t pattern = 0;  // only rounds of one pattern compare; 0 for several
  int64_t rounds = 0;
  double round_seconds = 0;
  float starved_seconds = 0;  // its main thread was ready to run, and had no core
  float foreign_seconds = 0;  // of CPU time, that its host gave to anything but the job
  std::vector<SpotTime> times;
  HANGSCOPE_ROW(begin_ns, end_ns, pattern, rounds, round_seconds, starved_seconds, foreign_seconds,
                times)

  double Seconds() const { return static_cast<double>(end_ns - begin_ns) / 1e9; }
};

// A part of the answer is a list of these. Times are on the broker's clock.
struct StepHistory {
  Rank rank = 0;
  int64_t started_ns = 0;
  int64_t taken_ns = 0;       // or when the rank was last seen alive
  int64_t last_round_ns = 0;  // 0 if there was none
  int64_t step = 0;           // how many it has done, or what it has told hangscope.progress
  bool reported = false;      // by that
  int32_t rounds_per_step = 1;
  // From the end of its first round, with no gaps. Older ones are longer. The last is still open.
  std::vector<StepSpan> spans;
  Timeline recent;  // its spots are the spans' too
  HANGSCOPE_MAP(rank, started_ns, taken_ns, last_round_ns, step, reported, rounds_per_step, spans,
                recent)
};

}  // namespace hangscope
