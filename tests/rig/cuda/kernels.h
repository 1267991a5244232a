// The two of PyTorch's kernels that do something here. They are known by their mangled names.
#pragma once

#include <cstring>
#include <ctime>

#include "tests/rig/cuda/driver.h"

namespace rig {

// torch.cuda._sleep, at a cycle to the nanosecond.
constexpr char kSleepKernel[] = "11spin_kernelEl";

inline Work Sleep(void** arguments) {
  const int64_t cycles = *static_cast<int64_t*>(arguments[0]);
  const timespec time{cycles / 1'000'000'000, cycles % 1'000'000'000};
  return [time] { nanosleep(&time, nullptr); };
}

// The largest of a contiguous tensor of int64, by which 2.16's all_gather_object sizes its buffers.
constexpr char kMaxKernel[] = "512ELi1ENS0_8ReduceOpIlNS0_14func_wrapper_tIlNS0_13MaxNanFunctor";

inline Work Max(void** arguments) {
  // ReduceOp, from ATen/native/cuda/Reduce.cuh of 2.14 and 2.16.
  struct {
    char operation[20];
    int inputs, outputs;
    char shapes[964];
    const int64_t* from;
    int64_t* to;
  } reduction;
  std::memcpy(&reduction, arguments[0], sizeof reduction);
  return [reduction] {
    for (int i = 0; reduction.outputs == 1 && i < reduction.inputs; ++i)
      if (i == 0 || reduction.from[i] > *reduction.to) *reduction.to = reduction.from[i];
  };
}

}  // namespace rig
