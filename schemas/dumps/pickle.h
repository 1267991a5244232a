// Reads Python pickles, protocols 2 to 5, that hold only plain data. It has no opcode that imports
// or calls anything, so a pickle from anywhere is safe to read.
#pragma once

#include <string_view>

#include "schemas/dumps/plain_data.h"

namespace hangscope {

inline constexpr size_t kMaxPickleDepth = 64;

// Replaces what `data` held. Tuples become lists and booleans integers. Throws Error.
Value ReadPickle(std::string_view bytes, PlainData& data);

}  // namespace hangscope
