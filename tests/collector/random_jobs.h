// Random jobs, with random faults and random gaps in the evidence. Job N comes from seed N.
#pragma once

#include <random>

#include "tests/collector/simulated_snapshot.h"

namespace hangscope::simulator {

class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  // From 0 to count - 1, the same with every standard library.
  int Below(size_t count) { return static_cast<int>(engine_() % count); }
  bool OneIn(int count) { return Below(count) == 0; }
  RankSet Some(Rank world_size, int one_in) {
    RankSet ranks;
    for (Rank rank = 0; rank < world_size; ++rank) {
      if (OneIn(one_in)) ranks.Add(rank);
    }
    return ranks;
  }

 private:
  std::mt19937 engine_;
};

struct Job {
  Snapshot snapshot;
  RankSet guilty;
  std::string story;
};

struct Conditions {
  bool live = true;
  bool with_gaps = true;
  bool may_lack_records = true;
};

// Nothing if the fault does not fit the schedule.
std::optional<Job> RandomJob(Dice& dice, Conditions conditions);
// Every fifth has two halves, each with a fault of its own.
std::optional<Job> JobOf(int seed, Conditions conditions = {});
// Its story, its verdict and the reasons.
std::string Told(const Job& job);
// HANGSCOPE_TEST_JOBS sets how many are tried.
int JobCount();

}  // namespace hangscope::simulator
