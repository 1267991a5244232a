// Everything that hangscope adds to a job: its environment, our services, and the job's listing.
// Every launcher has all three services. Those that belong on the broker's host leave at once on
// any other, and stand by where another launcher's run already.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "broker/client/job_directory.h"
#include "rank_agent/launcher/rendezvous.h"
#include "rank_agent/launcher/service.h"
#include "schemas/base/error.h"

namespace hangscope {

struct LaunchOptions {
  std::string broker;
  bool no_watchdog = false;
  bool nccl = false;
  std::vector<std::string> watch_flags;  // for `hangscope watch`
  double hook_seconds = 0;               // how long its --on-incident command may run
  std::string http;                      // the value of --http
  std::vector<std::string> page_flags;   // the same; none for no page
};

// What is known of ranks that are running already.
struct Adoption {
  Rendezvous rendezvous;
  std::vector<std::string> ranks;  // as PID:RANK:WORLD_SIZE
  bool invited = false;            // by hangscope_start
  std::string run;                 // empty for a broker that is to serve any
  std::string agent;               // empty for a new one
  bool listed = true;
};

struct AlreadyServed : Error {
  AlreadyServed() : Error("these ranks have an agent already") {}
};

class Services {
 public:
  // Opens sockets but starts no process. Throws Error, and the job then runs without us.
  Services(LaunchOptions options, const std::vector<std::string>& command,
           const std::optional<Adoption>& adoption = {});

  // The job meets there, so all start again with the broker that goes with it.
  void LearnStore(const Address& store);
  // The agent has gone to a standby, or come home.
  void FollowBroker(const Address& broker, int64_t last_heard_ns);
  // So that nobody connects in vain.
  void CloseSockets() {
    probe_socket_ = {};
    broker_socket_ = {};
  }

  const Environment& JobEnvironment() const { return job_environment_; }
  const Address& Broker() const { return broker_; }
  std::array<Service, 3>& All() { return services_; }
  Service& Agent() { return services_[1]; }
  // It also serves the page.
  Service& Watchdog() { return services_[2]; }
  bool HasPage() const { return !options_.page_flags.empty(); }
  // How long the watchdog may take over its last incident.
  Duration WatchdogsGrace() const { return FromSeconds(8 + options_.hook_seconds); }

 private:
  void BeginBrokersServices(std::optional<int64_t> took_over_ns);
  Service::Program BrokerProgram() const;
  Service::Program AgentProgram() const;
  Service::Program WatchdogProgram(std::optional<int64_t> took_over_ns);

  LaunchOptions options_;
  const std::string command_;
  const std::string programs_;  // their folder
  Adoption adoption_;
  Rendezvous& rendezvous_ = adoption_.rendezvous;
  Address broker_;
  std::string token_;
  Environment job_environment_;
  UniqueFd memory_;
  UniqueFd probe_socket_;
  UniqueFd broker_socket_;  // for a port that the kernel chose, so that it stays ours
  std::array<Service, 3> services_{
      {{"broker", memory_.Get()}, {"agent", memory_.Get()}, {"watchdog", memory_.Get()}}};
  std::optional<JobListing> listing_;
};

}  // namespace hangscope
