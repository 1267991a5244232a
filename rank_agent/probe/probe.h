// A process's connection to its agent, and all that it keeps for that agent. Thread-safe.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>

#include "rank_agent/ipc/shared_logs.h"
#include "rank_agent/ipc/unix_socket.h"
#include "rank_agent/probe/request_service.h"

namespace hangscope::probe {

// Never destroyed, since any of the job's threads may be using it.
class Probe {
 public:
  // Null if none has been made in this process.
  static Probe* Existing();
  // Makes and starts it if need be. Null if the job has no agent.
  static Probe* Connected();
  // For hangscope_start: connects to this agent. Returns 0, or an errno value.
  static int Join(const char* socket_name);
  // For hangscope_stop, once the agent has gone. The notes are kept for the next.
  void Close();

  void ReportProgress(int64_t step);
  void ExpectPause(double seconds);
  int Note(const std::string& line);
  // These two are async-signal-safe.
  void Announce(std::string_view note);
  void WaitForRelease() const;

  SharedLogs& Logs() { return *logs_; }
  RequestService& Requests() { return requests_; }

 private:
  using Clock = std::chrono::steady_clock;

  Probe();
  static Probe& Made();
  static void OnExit(int status, void*);
  static void ForgetInChild();
  static void* Run(void* self);
  // Does nothing if it is open. Returns 0, or an errno value.
  int Open(const char* socket_name);
  bool ThreadHasEnded();
  void Wake() const;
  // Returns whether another agent may follow.
  bool ServeOneAgent();

  SocketName agent_{""};
  SharedLogs* const logs_;  // the start of the notes or, while closed, memory that nobody reads
  std::mutex notes_mutex_;
  std::optional<pthread_t> thread_;
  std::atomic<int> notes_ = -1;
  size_t notes_size_ = 0;
  std::string kept_notes_;  // while closed
  std::atomic<int> socket_ = -1;
  std::atomic<bool> greeted_ = false;
  std::atomic<bool> released_ = false;
  std::atomic<Clock::time_point> held_until_;
  RequestService requests_;
};

}  // namespace hangscope::probe
