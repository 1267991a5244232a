// Answers the broker's requests for simulated ranks, as an agent would for real ones.
#pragma once

#include "broker/client/answer.h"
#include "tools/simulator/simulation.h"

namespace hangscope::simulator {

// Returns at once: a profile is made up for its whole window without waiting for it.
void AnswerRequest(const Simulation& simulation, const std::string& host, Answer& answer);

}  // namespace hangscope::simulator
