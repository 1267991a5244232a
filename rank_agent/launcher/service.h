// One of our processes beside the job, restarted whenever it is killed or crashes.
//
// It has its own process group, ignores the signals that a scheduler sends to a whole step, and is
// the kernel's first choice when memory runs out. Its standard input is a line to the launcher,
// whose end is its cue to leave.
#pragma once

#include <sys/types.h>

#include <functional>
#include <set>
#include <string>

#include "schemas/base/clock.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

class Service {
 public:
  struct Program {
    std::function<void()> run;  // in the child, and it execs or exits
    int socket = -1;            // becomes its kServiceSocketFd
  };
  // How far its program has come. The watchdog sends these as bytes on its line.
  enum Milestone : char { kPageListens = '+', kConnected = '*' };

  // `memory` becomes its kMemoryFd.
  Service(std::string name, int memory) : name_(std::move(name)), memory_(memory) {}

  // Asks what runs now to leave, and then starts this.
  void Begin(Program program);
  // For its next start.
  void Update(Program program) { program_ = std::move(program); }
  void Hurry() { start_at_ = start_at_ == Instant::max() ? start_at_ : Instant(); }
  // Starts it if that is due, and returns when to call again.
  Instant OnTime(Instant now);
  void OnChildEnded(int wait_status, Instant now);
  void OnLineClosed() { lifeline_ = {}; }
  void OnMilestone(Milestone milestone) { reached_.insert(milestone); }
  bool Reached(Milestone milestone) const { return reached_.contains(milestone); }
  // False too if it has left for good.
  bool OnItsWayTo(Milestone milestone) const;
  void Dismiss();
  bool Dismissed() const { return dismissed_; }
  bool Running() const { return pid_ > 0; }
  // One that has exited cannot be reaped while a thread of it is stuck in a hung file system.
  bool AtWork() const;
  // When it was last started because it had been killed.
  Instant Revived() const { return killed_ && !dismissed_ ? started_ : Instant(); }
  Instant Started() const { return started_; }
  pid_t Pid() const { return pid_; }
  // Our end of its standard input, a SOCK_SEQPACKET pair, or -1.
  int Line() const { return lifeline_.Get(); }

 private:
  void Start(Instant now);

  std::string name_;
  int memory_;
  Program program_;
  UniqueFd lifeline_;
  std::set<Milestone> reached_;
  pid_t pid_ = 0;
  Instant started_;
  Instant start_at_ = Instant::max();
  Duration pause_{};
  bool dismissed_ = false;
  bool replaced_ = false;
  bool killed_ = false;
};

}  // namespace hangscope
