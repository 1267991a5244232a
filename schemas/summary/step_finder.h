// Finds a rank's steps in the repeating pattern of its collectives, as they come.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "schemas/payloads/collectives.h"

namespace hangscope {

// One call of the rank's.
struct Beat {
  // The last that repeats marks the steps. Evaluation gathers and broadcasts, and reduces no
  // gradients.
  enum Kind : uint8_t { kOther, kTransfer, kReduction };

  int64_t time_ns = 0;
  uint32_t call = 0;   // a hash of its group and operation
  uint32_t shape = 0;  // and of its sizes
  float elements = 0;
  Kind kind = kOther;
  uint32_t missed = 0;  // calls just before it that were not seen
};

Beat::Kind KindOfBeat(const Call& call);
// One for each record.
std::vector<Beat> BeatsOf(const RankCollectives& records);

struct RoundEnd {
  int64_t time_ns = 0;
  int64_t rounds = 1;  // more if some went unseen
};

class StepFinder {
 public:
  // Returns the rounds that have ended since the last call. Those that show the pattern come late,
  // and a better pattern may bring all of them again.
  std::vector<RoundEnd> Add(std::span<const Beat> beats);

  int64_t Rounds() const { return rounds_; }
  // Never 0 once there is a pattern.
  uint32_t PatternId() const { return pattern_.id; }

 private:
  struct Pattern {
    Beat::Kind kind = Beat::kOther;
    float least_elements = 0;  // a loss or a norm is reduced only in some steps
    bool by_shape = false;
    std::vector<uint32_t> symbols;
    std::vector<uint32_t> fallbacks;  // for Knuth, Morris and Pratt's search
    double elements = 0;
    double calls = 0;  // of any kind, in a round
    uint32_t id = 0;

    bool Has(const Beat& beat) const {
      return beat.kind == kind && beat.elements >= least_elements;
    }
    uint32_t SymbolOf(const Beat& beat) const { return beat.call + (by_shape ? beat.shape : 0); }
    bool ReducesGradients() const;
    void Adopt(std::span<const Beat> beats, std::span<const size_t> places, size_t period);
  };

  static std::optional<Pattern> Learn(std::span<const Beat> beats, Beat::Kind kind);
  static std::optional<Pattern> Learn(std::span<const Beat> beats);
  void Reconsider(std::vector<RoundEnd>& ends);
  void Match(const Beat& beat, std::vector<RoundEnd>& ends);

  std::vector<Beat> beats_;
  bool from_start_ = true;  // none has been dropped from those
  size_t unconsidered_ = 0;
  int64_t considered_ns_ = 0;
  Pattern pattern_;
  size_t matched_ = 0;
  int64_t rounds_ = 0;
  int64_t adopted_ns_ = 0;
  int64_t last_end_ns_ = 0;
  // Since the last round:
  double calls_ = 0;
  double elements_ = 0;
  bool missed_ = false;
};

// A job that reduces after each micro-batch goes through several rounds for each step of its
// optimizer.
class OptimizerTurns {
 public:
  // Its optimizer was sampled, with that many rounds done.
  void Saw(int64_t rounds);
  int32_t RoundsPerStep() const { return rounds_per_step_; }

 private:
  struct Turn {
    int64_t rounds;
    int samples;
  };

  std::vector<Turn> turns_;
  int32_t rounds_per_step_ = 1;
};

}  // namespace hangscope
