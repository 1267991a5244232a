// Decodes a code object's table from instructions to source lines.
#pragma once

#include <cstdint>
#include <string_view>

namespace hangscope {

// `instruction` counts two-byte units. Both give 0 for an instruction that has no line.
int LineInPython310(std::string_view table, int first_line, int64_t instruction);
int LineSincePython311(std::string_view table, int first_line, int64_t instruction);

}  // namespace hangscope
