// The output of `status`.
#pragma once

#include <string>

#include "collector/gather/live/job_status.h"

namespace hangscope {

std::string StatusText(const JobStatus& status);
std::string StatusJson(const JobStatus& status);

}  // namespace hangscope
