// The two clocks: a steady one for every wait and age, and the wall clock for timestamps.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace hangscope {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;

inline int64_t Nanoseconds(Duration duration) {
  return std::chrono::nanoseconds(duration).count();
}

inline int64_t Milliseconds(Duration duration) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

inline double Seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Duration FromSeconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

inline int64_t WallNs() {
  return Nanoseconds(std::chrono::system_clock::now().time_since_epoch());
}

// A timeout for poll(): never negative, and rounded up so that a loop does not spin.
inline int MillisecondsUntil(Instant deadline) {
  return static_cast<int>(std::clamp<int64_t>(Milliseconds(deadline - Clock::now()), 0, 1 << 30));
}

}  // namespace hangscope
