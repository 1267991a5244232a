// What libcuda.so.1 offers the other stand-ins only. Unlike driver.h it can stand beside cuda.h.
#pragma once

#include <functional>

namespace rig {

void WaitForDevice(const std::function<bool()>& done);

}  // namespace rig
