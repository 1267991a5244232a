// /metrics, in Prometheus's text format. No label holds a rank or a name from the job, so the
// number of series is fixed.
#pragma once

#include <string>

#include "collector/web/job_board.h"

namespace hangscope {

std::string MetricsText(const Situation& now);

}  // namespace hangscope
