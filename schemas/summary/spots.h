// Which part of a training step a sampled stack is in.
#pragma once

#include "schemas/payloads/steps.h"

namespace hangscope {

// What a stack does not say.
struct Circumstances {
  Rest rest = Rest::kNone;
  bool pending = false;  // a collective or transfer of the rank's has not finished
  bool on_gpu = false;   // where the host runs ahead, and backward has a thread of its own
};

Spot SpotOf(const Stack& stack, const Circumstances& circumstances);

}  // namespace hangscope
