// The part of `status` on GPUs and network ports.
#pragma once

#include <string>
#include <vector>

#include "schemas/payloads/devices.h"

namespace hangscope {

// Empty if no host has any. A large job's lists only those in trouble.
std::string DevicesText(const std::vector<HostDevices>& hosts);

}  // namespace hangscope
