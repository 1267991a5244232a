// Everything that hangscope adds to a job: its environment, our helpers, and the job's listing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/client/job_directory.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/launcher/helper.h"
#include "rank_agent/launcher/rendezvous.h"

namespace hangscope {

struct LaunchOptions {
  std::string broker;
  // For a process that is running already, in place of what the command would tell.
  std::optional<Rendezvous> rendezvous;
  std::vector<std::string> attached;  // the agent's further arguments

  bool no_watchdog = false;
  bool nccl = false;
  std::vector<std::string> watch_flags;  // for `collector watch`
  double hook_seconds = 0;               // how long its --on-incident command may run
  std::string http;                      // the value of --http
  std::vector<std::string> page_flags;   // for `collector serve`; none for no page
};

class Services {
 public:
  // Opens sockets but starts no process. Throws Error, and the job then runs without us.
  Services(const LaunchOptions& options, const std::vector<std::string>& command);

  const Environment& JobEnvironment() const { return job_environment_; }
  std::vector<Helper>& Helpers() { return helpers_; }
  Helper& Agent() { return helpers_[1]; }
  Helper* Watchdog() { return has_watchdog_ ? &helpers_[2] : nullptr; }
  Helper* Page() { return has_page_ ? &helpers_.back() : nullptr; }
  // How long the watchdog may take over its last incident.
  Duration WatchdogsGrace() const { return grace_; }

 private:
  Environment job_environment_;
  Duration grace_;
  bool has_watchdog_;
  bool has_page_;
  std::vector<Helper> helpers_;
  std::optional<JobListing> listing_;
};

}  // namespace hangscope
