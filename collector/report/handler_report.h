// The output of `request HANDLER`, `request tcpstore` included.
#pragma once

#include <string>

#include "collector/gather/live/live_job.h"

namespace hangscope {

// Indented, and without its ranks.
std::string AnswerText(const HandlerAnswer& answer);
// Unless `full`, only so many different answers as fit a few screens.
std::string HandlerText(const std::string& name,
                        const Gathered<std::vector<HandlerAnswer>>& gathered, bool full = false);
std::string HandlerJson(const std::string& name,
                        const Gathered<std::vector<HandlerAnswer>>& gathered);

}  // namespace hangscope
