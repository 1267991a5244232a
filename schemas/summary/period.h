#pragma once

#include <cstdint>
#include <span>

namespace hangscope {

// The length of a step: the period that explains the longest run at the end of `symbols`. A model's
// layers repeat too, but over a shorter run. 0 unless it covers three steps and a third of them
// all.
size_t PeriodOf(std::span<const uint32_t> symbols);

}  // namespace hangscope
