// Everything that hangscope adds to a job: its environment, our helpers, and the job's listing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/client/job_directory.h"
#include "rank_agent/inspect/process.h"
#include "rank_agent/launcher/helper.h"

namespace hangscope {

class Outfit {
 public:
  // Opens sockets but starts no process. Throws Error, and the job then runs without us.
  Outfit(const std::string& chosen_broker, const std::vector<std::string>& command);

  const Environment& JobEnvironment() const { return job_environment_; }
  std::vector<Helper>& Helpers() { return helpers_; }

 private:
  Environment job_environment_;
  std::vector<Helper> helpers_;
  std::optional<JobListing> listing_;
};

}  // namespace hangscope
