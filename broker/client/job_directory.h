// The per-user list of jobs running on this host, through which a bare `collector` finds its
// broker. An entry is a file that its owner keeps locked, so a killed owner leaves no live entry.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "broker/client/address.h"
#include "schemas/unique_fd.h"

namespace hangscope {

struct ListedJob {
  Address broker;
  std::string job;  // empty for a broker that takes any
  std::string command;
};

class JobListing {
 public:
  // Throws Error.
  explicit JobListing(const ListedJob& job);
  JobListing(const JobListing&) = delete;
  ~JobListing();

 private:
  std::filesystem::path path_;
  UniqueFd lock_;
};

// One for each job. Removes stale entries. Throws Error.
std::vector<ListedJob> RunningJobs();

}  // namespace hangscope
