// What libcuda.so.1 offers the other stand-ins only. Unlike driver.h it can stand beside cuda.h.
#pragma once

#include <functional>

namespace rig {

void WaitForDevice(const std::function<bool()>& done);
// The hook is called at the end of cuDeviceGetCount.
void SetDriverCallHook(void (*hook)());

}  // namespace rig
