// What is wrong with a host's GPUs and network ports. It adds to a finding's evidence, and never
// changes who is blamed: a device can have errors that have nothing to do with the fault.
#pragma once

#include <string>
#include <vector>

#include "collector/report/words/diagnosis.h"

namespace hangscope {

// A sentence each, without the host's name.
std::vector<std::string> TroublesOf(const Gpu& gpu);
std::vector<std::string> TroublesOf(const NetworkPort& port);
// Leaves out GPUs that are known to belong only to other ranks.
std::vector<std::string> TroublesOf(const HostDevices& host, const RankSet& ranks);

void AddDeviceTrouble(const std::vector<HostDevices>& hosts, WordedFinding& finding);

}  // namespace hangscope
