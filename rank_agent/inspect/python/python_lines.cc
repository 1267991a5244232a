#include "rank_agent/inspect/python/python_lines.h"

namespace hangscope {
namespace {

// Six bits a byte, least significant first, with the sign in the lowest bit.
int64_t SignedVarint(std::string_view bytes) {
  uint64_t value = 0;
  int shift = 0;
  for (const char byte : bytes.substr(0, 5)) {
    value |= static_cast<uint64_t>(byte & 0x3f) << shift;
    if ((byte & 0x40) == 0) break;
    shift += 6;
  }
  const auto magnitude = static_cast<int64_t>(value >> 1);
  return (value & 1) != 0 ? -magnitude : magnitude;
}

}  // namespace

// Pairs of (bytes covered, change of line), as in CPython's Objects/lnotab_notes.txt.
int LineInPython310(std::string_view table, int first_line, int64_t instruction) {
  constexpr int8_t kNoLine = -128;
  if (instruction < 0) return first_line;
  int64_t line = first_line;
  int64_t end = 0;
  for (size_t i = 0; i + 1 < table.size(); i += 2) {
    const auto change = static_cast<int8_t>(table[i + 1]);
    if (change != kNoLine) line += change;
    end += static_cast<uint8_t>(table[i]);
    if (2 * instruction < end) return change == kNoLine ? 0 : static_cast<int>(line);
  }
  return 0;
}

// Each entry opens with a byte 1kkkkccc: its kind, and the instructions covered less one.
// See CPython's InternalDocs/code_objects.md.
int LineSincePython311(std::string_view table, int first_line, int64_t instruction) {
  constexpr int kSameLine = 10, kTwoLinesOn = 12, kNoLocation = 15;
  if (instruction < 0) return first_line;
  int64_t line = first_line;
  int64_t end = 0;
  for (size_t i = 0; i < table.size(); ++i) {
    if ((table[i] & 0x80) == 0) continue;
    const int kind = (table[i] >> 3) & 0xf;
    if (kind > kSameLine && kind <= kTwoLinesOn) line += kind - kSameLine;
    if (kind > kTwoLinesOn && kind < kNoLocation) line += SignedVarint(table.substr(i + 1));
    end += (table[i] & 0x7) + 1;
    if (instruction < end) return kind == kNoLocation ? 0 : static_cast<int>(line);
  }
  return 0;
}

}  // namespace hangscope
