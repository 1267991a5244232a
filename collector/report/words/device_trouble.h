// What is wrong with a host's GPUs and network ports. It adds to a finding's evidence.
#pragma once

#include <string>
#include <vector>

#include "collector/report/words/diagnosis.h"

namespace hangscope {

// A sentence each, without the host's name.
std::vector<std::string> TroublesOf(const Gpu& gpu);
std::vector<std::string> TroublesOf(const NetworkPort& port);
// Given `ranks`, of only the GPUs that are known to be theirs.
std::vector<std::string> TroublesOf(const HostDevices& host,
                                    const std::optional<RankSet>& ranks = {});

void AddDeviceTrouble(const std::vector<HostDevices>& hosts, WordedFinding& finding);

}  // namespace hangscope
