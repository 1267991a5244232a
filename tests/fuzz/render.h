// Judges and renders whatever a parser has made. Each throws std::logic_error at a fault.
#pragma once

#include <string_view>

#include "tests/collector/simulated_snapshot.h"

namespace hangscope::fuzz {

// A world of millions is allowed, and only slow.
inline constexpr Rank kLargestWorld = 256;

void RequirePlain(std::string_view text);
void RequireJson(std::string_view text);
void Render(const Snapshot& snapshot);

// Four ranks, for seeds.
simulator::Simulation Simulated(simulator::Fault fault);

}  // namespace hangscope::fuzz
