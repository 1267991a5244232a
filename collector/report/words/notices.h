// The monitor's lines that need no finding.
#pragma once

#include <string>

#include "collector/monitor/notice.h"

namespace hangscope {

std::string Describe(const Notice& notice);

}  // namespace hangscope
