#pragma once

#include <cstdint>

#include "schemas/base/fields.h"

namespace hangscope {

// A host's wall clock minus the broker's.
struct ClockOffset {
  int64_t offset_ns = 0;
  int64_t error_ns = 0;
  HANGSCOPE_MAP(offset_ns, error_ns)
};

}  // namespace hangscope
