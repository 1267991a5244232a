// A stream is a bounded queue and a thread that works through it. Any thread may call. None is
// ever freed: PyTorch's threads and destructors call in during exit.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "tests/rig/cuda/driver.h"

namespace rig {

// Held, if the switches ask for it, by a launch that waits for room and by each event query.
std::unique_lock<std::mutex> DriverLock();

class Stream {
 public:
  // The null, legacy and per-thread handles all mean the default stream.
  static Stream& Of(Stream* handle);
  static Stream* Create();
  static void SynchronizeAll();

  // Waits while the queue is full.
  void Push(Work work);
  bool IsIdle() const { return finished_ == pushed_; }
  void Synchronize() const;

 private:
  [[noreturn]] void Run();

  Stream* older_ = nullptr;
  std::mutex mutex_;
  std::condition_variable on_push_;
  std::deque<Work> queue_;
  std::atomic<uint64_t> pushed_ = 0;
  std::atomic<uint64_t> finished_ = 0;
};

}  // namespace rig
