// The output of `request ping`. The round trips are in order of arrival.
#pragma once

#include <string>

#include "collector/gather/live/live_job.h"

namespace hangscope {

std::string PingText(const Gathered<std::vector<RoundTrip>>& pings);
std::string PingJson(const Gathered<std::vector<RoundTrip>>& pings);

}  // namespace hangscope
