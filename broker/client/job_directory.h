// The per-user list of jobs running on this host, through which a bare `collector` finds its
// broker.
#pragma once

#include <string>
#include <vector>

#include "broker/client/address.h"
#include "broker/client/runtime_folder.h"

namespace hangscope {

struct ListedJob {
  Address broker;
  std::string job;  // empty for a broker that takes any
  std::string command;

  // Reads what a JobListing has written. Throws Error.
  static ListedJob Parse(std::string_view entry);
};

class JobListing {
 public:
  // Throws Error.
  explicit JobListing(const ListedJob& job);

 private:
  RuntimeFile file_;
};

// One for each job. Removes stale entries. Throws Error.
std::vector<ListedJob> RunningJobs();

}  // namespace hangscope
