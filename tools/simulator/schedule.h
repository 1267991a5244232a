// A simulated job: the operations that each rank issues in every step.
#pragma once

#include <cstdint>
#include <vector>

#include "schemas/payloads/collectives.h"

namespace hangscope::simulator {

struct Operation {
  uint32_t group;
  uint32_t call;  // for a send or recv, `peer` completes it
  uint32_t site;
  Rank peer = kNoPeer;
};

struct Schedule {
  std::vector<ProcessGroup> groups;
  std::vector<Call> calls;
  std::vector<Stack> sites;
  // By rank. It cannot deadlock as long as all ranks' lists follow one overall order.
  std::vector<std::vector<Operation>> step;

  Rank WorldSize() const { return static_cast<Rank>(step.size()); }
};

// Tensor-parallel groups of up to 8, up to 4 pipeline stages, and data-parallel over the rest.
Schedule MeshSchedule(Rank ranks);

inline Frame InLibrary(const std::string& function, const std::string& file, int line) {
  return {function, "/opt/venv/lib/python3.12/" + file, line};
}

inline Frame InTrainer(const std::string& function, const std::string& file, int line) {
  return {function, "/workspace/llm/" + file, line};
}

// `innermost` on top of a training loop's frames.
Stack TrainingStack(Stack innermost);

}  // namespace hangscope::simulator
