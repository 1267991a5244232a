// A simulated job's hosts, each with an agent's real session. One thread serves hundreds of them.
#pragma once

#include <deque>

#include "broker/client/address.h"
#include "tools/simulator/simulated_looks.h"

namespace hangscope::simulator {

// A job from some time on.
struct Phase {
  Phase(Rank ranks, const Scenario& scenario, int64_t begins)
      : simulation(MeshSchedule(ranks), scenario), fault(scenario.fault), begins_ns(begins) {}

  const Simulation simulation;
  SimulatedLooks looks{simulation};
  const Fault fault;
  const int64_t begins_ns;
};

struct Cluster {
  Address broker;
  Rank ranks = 64;
  Rank ranks_per_agent = 8;
  std::deque<Phase> phases;  // one or two

  Phase& Now();
};

// Writes a line to `report` for each agent: empty once it is welcomed, or else its trouble.
[[noreturn]] void RunAgents(Cluster& cluster, Rank first_agent, Rank end_agent, int report);

}  // namespace hangscope::simulator
