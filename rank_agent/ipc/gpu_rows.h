// The reply of the probe's GPU handler: a GpuTotals, its rows, and their names, each ending in a
// NUL.
#pragma once

#include <cstdint>

namespace hangscope::probe {

inline constexpr char kGpuHandler[] = ":gpu";

struct GpuTotals {
  uint64_t rows;
  uint64_t dropped;
  int64_t ended_ns;
  enum : uint64_t { kOnTime, kFull, kGaveWay } ending;
};

struct GpuRow {
  enum Kind : uint32_t { kKernel, kCopy, kMemset, kCall } kind;
  uint32_t name;
  uint32_t device;
  uint32_t stream;   // for a call, its thread
  int64_t begin_ns;  // both on the wall clock, or 0 if it had not come so far
  int64_t end_ns;
  uint64_t bytes;
  uint64_t correlation;
};

}  // namespace hangscope::probe
