// Runs handlers, the job's and our own, each call on a thread of its own. Thread-safe.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "rank_agent/probe/include/hangscope/hangscope.h"
#include "rank_agent/probe/reply.h"

struct hangscope_request {
  // Whether the agent wants the result now, or has gone, or the process is exiting.
  bool WaitForStop(std::chrono::milliseconds patience) const;
  // For our own handlers: until that, or until the wall clock passes the argument `end_ns` by far.
  void WaitForEnd(const std::function<bool()>& sooner = [] { return false; }) const;

  hangscope::probe::Reply reply;
  std::vector<std::string> arguments;  // keys and values in turn
  const std::atomic<bool>* closing;
  std::string failure;
  std::string name;
};

namespace hangscope::probe {

class HandlerService {
 public:
  // It belongs to the process, since the job may register before there is an agent.
  static HandlerService& Get();

  void Register(const std::string& name, hangscope_handler function, void* user);
  // Waits a moment, and returns whether no call of it is under way.
  bool AwaitCalls(const std::string& name);
  // Those that `hangscope request` can name, as wire.h lists them.
  std::string Names(const std::vector<std::string>& torchs);
  // `fallback`, if not null, stands in for a handler that has not been registered.
  void Call(const std::string& name, Reply reply, hangscope_handler fallback);
  // Refuses further calls, and waits a moment for those under way.
  void Close();

 private:
  struct Handler {
    hangscope_handler function = nullptr;
    void* user = nullptr;
    int running = 0;
  };

  void Run(const std::string& name, Handler handler, Reply reply);

  std::mutex mutex_;
  std::map<std::string, Handler> handlers_;
  std::atomic<int> running_ = 0;
  std::atomic<bool> closing_ = false;
};

}  // namespace hangscope::probe
