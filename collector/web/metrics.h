// /metrics, in Prometheus's text format. No label holds a name from the job, and only a few
// ranks have a series, so the number of series is bounded.
#pragma once

#include <string>

#include "collector/web/job_board.h"

namespace hangscope {

std::string MetricsText(const Situation& now);

}  // namespace hangscope
