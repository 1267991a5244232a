// Tells a signal sent to the launcher alone from one that reached the job as well.
//
// The kernel does not say whether a signal went to one process, to its group or, as Slurm sends
// them, to every process of a step. So an idle child stands where the job stands: in the same
// group and step, and with the job's command line for `pkill -f` to find. What it got, the job got.
// A process group for the job alone would change what SIGKILL, SIGSTOP and the terminal do to it.
#pragma once

#include <sys/types.h>

#include <span>

#include "schemas/base/unique_fd.h"

namespace hangscope {

class SignalDecoy {
 public:
  // All signals must be blocked. `own_words` are the launcher's part of argv, which the child
  // overwrites so that a signal aimed at "hangscope" by name misses it.
  explicit SignalDecoy(std::span<char*> own_words);

  // Takes a few milliseconds if it did not. False if the decoy is gone.
  bool AlsoReceived(int signal, pid_t sender) const;

 private:
  UniqueFd socket_;
};

}  // namespace hangscope
