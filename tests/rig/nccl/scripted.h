// NCCL for a test program that scripts its own faults. It moves no data, takes exact times, and is
// built with ThreadSanitizer too. The plugin hears API events on the caller's thread, operations on
// a launching thread, as with a communicator that does not block, and channels on a proxy thread,
// which also plays the GPU. Ranks meet in the file that MEETING names.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "tests/rig/nccl/profiler.h"

namespace rig {

class ScriptedNccl {
 public:
  struct Communicator {
    int id;
    std::vector<int> ranks;  // by position
    int position = 0;
    std::optional<Profiler> profiler;
    // After a send to oneself, NCCL reports each kernel's end when an earlier one has ended.
    bool reports_early = false;
  };

  // `version` is that of the plugin's interface.
  ScriptedNccl(int rank, int version);

  Communicator& Join(int id, const char* name, std::vector<int> ranks);
  void Destroy(Communicator& communicator);
  // Ends its kernels, with no report.
  void Abort(Communicator& communicator);
  // One group of calls. It returns once they are launched.
  void Launch(Communicator& communicator, const std::vector<Call>& calls);
  void Synchronize();
  // A CUDA graph, as a plugin sees it that asks for no reports on kernels.
  void Capture(Communicator& communicator, Call call) const;
  void Replay(Communicator& communicator, const Call& call, bool has_network_hop) const;

  std::atomic<bool> gpu_is_occupied = false;
  // A launch first waits for ever, as when a peer never comes to connect.
  bool cannot_connect = false;

 private:
  struct Kernel {
    Communicator* communicator;
    std::vector<Call> calls;
    std::vector<void*> operations;
  };

  [[noreturn]] void RunProxy();
  std::vector<void*> BeginChannels(const Kernel& kernel, uint64_t gpu_ns) const;
  void EndChannels(const Kernel& kernel, const std::vector<void*>& channels, uint64_t gpu_ns) const;
  void Run(const Kernel& kernel);

  const int rank_;
  const int version_;
  std::atomic<const Communicator*> aborted_ = nullptr;
  struct Meeting* meeting_;
  std::deque<Communicator> communicators_;
  std::mutex mutex_;
  std::condition_variable on_launch_;
  std::deque<Kernel> stream_;
  std::atomic<int> pending_ = 0;
};

}  // namespace rig
