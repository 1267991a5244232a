// `hangscope attach`: an agent for a job that was started without us. Nothing enters the job.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace hangscope {

struct AttachOptions {
  std::vector<pid_t> pids;
  std::string broker;  // if empty, report once through a broker of our own
  std::vector<std::string> report_flags;
};

// Returns the exit status. Throws Error.
int Attach(const AttachOptions& options);

}  // namespace hangscope
