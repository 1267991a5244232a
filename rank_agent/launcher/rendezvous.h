// Works out where the job's broker is and what the job is called, from nothing but what every
// launcher of the job sees alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/client/address.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/ipc/launcher_line.h"

namespace hangscope {

struct Rendezvous {
  // Absent when this launcher has the whole job to itself, so any free loopback port will do.
  std::optional<Address> broker;
  std::string job;
  // The job's other nodes may know the broker's host by any of its addresses.
  bool on_every_interface = false;
  // Why some of the ranks will be out of sight, and the remedy.
  std::string caveat;
  // No other host has a part in the job.
  bool one_host = false;
  Learning learning = Learning::kNever;
  bool named = false;    // by HANGSCOPE_JOB
  bool any_job = false;  // it was given a broker, and no name
};

// `chosen_broker` is the value of --broker, if any. `parent` is the pid that started the launcher.
// Throws Error for an address that cannot be read.
Rendezvous FindRendezvous(const std::string& chosen_broker, const std::vector<std::string>& command,
                          const Environment& environment, pid_t parent);

// What takes the place of `guess` once ranks have said where they meet.
Rendezvous LearntRendezvous(const Rendezvous& guess, const Address& store);

// "node[07-09,12],gpu1" gives "node07".
std::string FirstSlurmNode(std::string_view node_list);

}  // namespace hangscope
