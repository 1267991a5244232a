// One of our processes beside the job, restarted whenever it is killed or crashes.
//
// It has its own process group, ignores the signals that a scheduler sends to a whole step, and is
// the kernel's first choice when memory runs out. Its standard input is a line to the launcher,
// whose end is its cue to leave.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "schemas/base/clock.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

inline constexpr int kHelperSocketFd = 3;

class Helper {
 public:
  // `run` is called in the child, and execs or exits. `socket`, if any, becomes its descriptor 3.
  Helper(std::string name, UniqueFd socket, std::function<void()> run);

  // Starts it if that is due, and returns when to call again.
  Instant OnTime(Instant now);
  void OnChildEnded(pid_t pid, int wait_status, Instant now);
  void OnLineClosed() { lifeline_ = {}; }
  void Dismiss();
  bool Running() const { return pid_ > 0; }
  // One that has exited cannot be reaped while a thread of it is stuck in a hung file system.
  bool AtWork() const;
  pid_t Pid() const { return pid_; }
  // Our end of its standard input, a SOCK_SEQPACKET pair, or -1.
  int Line() const { return lifeline_.Get(); }

 private:
  void Start(Instant now);

  std::string name_;
  UniqueFd socket_;
  std::function<void()> run_;
  UniqueFd lifeline_;
  pid_t pid_ = 0;
  Instant started_;
  Instant start_at_;
  Duration pause_{};
  bool dismissed_ = false;
  bool warned_ = false;
};

}  // namespace hangscope
