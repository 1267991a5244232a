// A communicator's proxy thread, which tells the plugin when kernels begin and end, after
// transport/profiler.cc of NCCL 2.30. The device and the proxy each count a channel's work. Only
// the device counts a send to oneself, so from then on the reports come early, as NCCL's do.
#pragma once

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "tests/rig/nccl/profiler.h"

namespace rig {

class Proxy {
 public:
  enum Edge { kBegun, kEnded };

  Proxy(Profiler& profiler, int rank, const std::atomic<bool>& aborted)
      : profiler_(profiler), rank_(rank), aborted_(aborted) {}

  // On the host: tells the plugin of one kernel's calls, and awaits the kernel.
  void Enqueue(const std::vector<Call>& calls, bool replayed);
  // On the device.
  void Mark(const std::vector<Call>& calls, Edge edge);
  // Waits for the last report, unless the communicator was aborted.
  void Stop();

 private:
  static constexpr size_t kSlots = 64;

  struct Slot {
    uint64_t work = 0;
    uint64_t gpu_ns = 0;
  };
  struct Channel {
    uint64_t awaited = 0;
    uint64_t marked[2] = {};
    Slot slots[2][kSlots];
  };
  struct Report {
    void* operation;
    uint8_t channel;
    uint64_t work;
    bool begun = false;
    void* event = nullptr;
  };

  void Run();
  void Begin(Report& report) const;
  // Returns whether it is complete.
  bool Advance(Report& report) const;

  Profiler& profiler_;
  const int rank_;
  const std::atomic<bool>& aborted_;
  std::mutex mutex_;
  std::condition_variable on_change_;
  Channel channels_[Call::kMostChannels];
  std::deque<Report> reports_;
  pthread_t thread_{};
  bool started_ = false;
  bool stopping_ = false;
};

}  // namespace rig
