// Answers the broker's requests for simulated ranks, as an agent would for real ones.
#pragma once

#include "broker/client/answer.h"
#include "tools/simulator/simulated_looks.h"

namespace hangscope::simulator {

// Returns at once. A profile has a thread of its own, which waits for its window.
void AnswerRequest(const Simulation& simulation, SimulatedLooks& looks, const std::string& host,
                   const std::shared_ptr<Answer>& request);

}  // namespace hangscope::simulator
