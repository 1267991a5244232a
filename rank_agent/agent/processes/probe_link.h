// The agent's end of one probe's connection. Any thread may use it.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <future>
#include <mutex>

#include "rank_agent/agent/processes/probe_call.h"
#include "rank_agent/agent/processes/probe_notes.h"
#include "rank_agent/ipc/shared_logs.h"
#include "schemas/base/clock.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

class TorchRecorder;

class ProbeLink {
 public:
  using Arguments = std::map<std::string, std::string>;

  // The search for it waits for a file system, so it has a thread of its own. It may hold an Error.
  using Recorder = std::shared_future<std::shared_ptr<const TorchRecorder>>;

  // Takes a connection just accepted, and reads nothing yet.
  explicit ProbeLink(UniqueFd socket);

  pid_t Pid() const { return pid_; }
  // These work on a stopped or dead rank too.
  ProbeNotes Notes();
  // One of them, without a copy of the rest.
  template <typename Member>
  Member Noted(Member ProbeNotes::*member) {
    const std::lock_guard lock(notes_mutex_);
    ReadNewNotes();
    return notes_.*member;
  }
  bool Joined() { return Noted(&ProbeNotes::joined) || Noted(&ProbeNotes::nccl) != nullptr; }
  // Within the time that it gave to expect_pause.
  bool Pausing() { return Nanoseconds(Clock::now().time_since_epoch()) < Logs().pause_end_ns; }
  // Empty ones until it has greeted.
  const probe::SharedLogs& Logs();
  // By backend.
  std::map<std::string, Recorder> Recorders();

  // For the tracker's thread, which polls the descriptor while there is one, and then calls
  // OnReadable. The status is known if that came before the process was reaped.
  int Descriptor() const { return closed_ ? -1 : socket_.Get(); }
  void OnReadable();
  std::optional<int> WaitStatus() const { return wait_status_; }
  // Lets a process that has announced its failure go on dying.
  void Release();
  // Changes whenever an operation is entered or ends. Nothing if a recorder cannot be read.
  std::optional<uint64_t> Progress();

  // These throw Error.
  ProbeCall Call(const std::string& handler, const Arguments& arguments, std::string subject) const;
  ProbeCall HandlerNames() const;

 private:
  void ReadNewNotes();
  UniqueFd Request(probe::RequestKind kind, const std::string& name,
                   std::string_view arguments = {}) const;

  const UniqueFd socket_;
  const pid_t pid_;
  std::atomic<bool> foreign_ = false;
  bool closed_ = false;
  bool released_ = false;
  std::optional<int> wait_status_;

  std::mutex notes_mutex_;
  UniqueFd notes_file_;
  std::shared_ptr<const probe::SharedLogs> logs_;
  off_t notes_read_ = sizeof(probe::SharedLogs);
  ProbeNotes notes_;
  std::map<std::string, Recorder> recorders_;
};

}  // namespace hangscope
