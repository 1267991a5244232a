// The helpers that both the launcher and `attach` keep beside a job.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "broker/client/job_directory.h"
#include "rank_agent/launcher/helper.h"

namespace hangscope {

// A file of ours, by its path from this program's folder. Throws Error if it is missing.
std::string InstalledFile(const std::filesystem::path& from_bin);

// Runs the broker if the address is this host's and nobody else does. Port 0 is replaced by a free
// one. `everywhere` is as for Listen, and `one_host` as in Rendezvous. Throws Error.
Helper BrokerHelper(Address& address, const std::string& job, bool everywhere = false,
                    bool one_host = false);

// `id` also names the socket on which probes connect. Nothing if another agent has that.
// `attached` are the agent's further arguments. Throws Error.
std::optional<Helper> AgentHelper(const Address& broker, const std::string& job,
                                  const std::string& id,
                                  const std::vector<std::string>& attached = {});

// Runs `collector watch` if the broker's address is this host's, and no other launcher here does.
// Throws Error.
Helper WatchdogHelper(const Address& broker, const std::string& job,
                      const std::vector<std::string>& flags);

// The same for `collector serve`. Its token stays the same when it is restarted.
Helper PageHelper(const Address& broker, const std::string& job, std::vector<std::string> flags,
                  bool on_any_host);

// Lists the job for a bare `collector`, or warns that it cannot.
void ListJob(const ListedJob& job, std::optional<JobListing>& listing);

std::string RandomId();

}  // namespace hangscope
