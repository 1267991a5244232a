// A thread's registers, by their DWARF numbers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace hangscope {

#if defined(__x86_64__)
inline constexpr int kRegisterCount = 17;
inline constexpr int kFramePointer = 6;
inline constexpr int kStackPointer = 7;
#elif defined(__aarch64__)
inline constexpr int kRegisterCount = 32;
inline constexpr int kFramePointer = 29;
inline constexpr int kStackPointer = 31;
#else
#error "hangscope reads stacks on x86-64 and aarch64"
#endif

struct Registers {
  uint64_t pc = 0;
  std::array<std::optional<uint64_t>, kRegisterCount> values;

  uint64_t Sp() const { return values[kStackPointer].value_or(0); }
};

}  // namespace hangscope
