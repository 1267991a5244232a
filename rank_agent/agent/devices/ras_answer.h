#pragma once

#include <string_view>

#include "schemas/payloads/ras.h"

namespace hangscope {

// From the JSON that NCCL's RAS service gives for VERBOSE STATUS. Throws Error.
RasAnswer ParseRasAnswer(std::string_view text);

}  // namespace hangscope
