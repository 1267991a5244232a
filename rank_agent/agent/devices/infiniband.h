// The state of the host's InfiniBand and RoCE ports, from sysfs.
#pragma once

#include <filesystem>
#include <vector>

#include "schemas/payloads/devices.h"

namespace hangscope {

// `folder` is /sys/class/infiniband. `at_start` is an earlier result, to tell what is new.
std::vector<NetworkPort> ReadPorts(const std::filesystem::path& folder,
                                   const std::vector<NetworkPort>& at_start);

}  // namespace hangscope
