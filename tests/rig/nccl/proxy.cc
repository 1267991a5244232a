#include "tests/rig/nccl/proxy.h"

#include <utility>

#include "tests/rig/switches.h"

namespace rig {

void Proxy::Enqueue(const std::vector<Call>& calls, bool replayed) {
  const std::vector<void*> operations = profiler_.Enqueue(calls, replayed);
  if (!profiler_.WantsKernels()) return;
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < calls.size(); ++i) {
    if (calls[i].IsTransfer() && calls[i].root_or_peer == rank_) continue;
    for (uint8_t channel = 0; channel < calls[i].channels; ++channel)
      reports_.push_back({operations[i], channel, ++channels_[channel].awaited});
  }
  const auto run = [](void* proxy) -> void* {
    static_cast<Proxy*>(proxy)->Run();
    return nullptr;
  };
  if (!std::exchange(started_, true)) pthread_create(&thread_, nullptr, run, this);
  on_change_.notify_one();
}

void Proxy::Mark(const std::vector<Call>& calls, Edge edge) {
  if (!profiler_.WantsKernels()) return;
  // The GPU's timer has nothing to do with the host's wall clock.
  const uint64_t gpu_ns = std::chrono::steady_clock::now().time_since_epoch().count();
  const std::lock_guard lock(mutex_);
  for (const Call& call : calls) {
    for (uint8_t channel = 0; channel < call.channels; ++channel) {
      const uint64_t work = ++channels_[channel].marked[edge];
      channels_[channel].slots[edge][work % kSlots] = {work, gpu_ns};
    }
  }
}

void Proxy::Stop() {
  std::unique_lock lock(mutex_);
  if (std::exchange(stopping_, true) || !std::exchange(started_, true)) return;
  on_change_.notify_one();
  lock.unlock();
  pthread_join(thread_, nullptr);
}

void Proxy::Run() {
  while (!aborted_) {
    std::unique_lock lock(mutex_);
    on_change_.wait(lock, [this] { return stopping_ || !reports_.empty(); });
    if (reports_.empty()) return;
    while (!aborted_ && !reports_.empty() && Advance(reports_.front())) reports_.pop_front();
    // A kernel's other calls and channels begin while its first is under way.
    for (size_t i = 1; i < std::min(reports_.size(), kSlots); ++i) Begin(reports_[i]);
    lock.unlock();
    TheSwitches().sleep ? usleep(500) : sched_yield();
  }
}

void Proxy::Begin(Report& report) const {
  const Slot& slot = channels_[report.channel].slots[kBegun][report.work % kSlots];
  if (slot.work >= report.work && !std::exchange(report.begun, true))
    report.event = profiler_.BeginChannel(report.operation, report.channel, slot.gpu_ns);
}

bool Proxy::Advance(Report& report) const {
  Begin(report);
  const Slot& slot = channels_[report.channel].slots[kEnded][report.work % kSlots];
  if (slot.work < report.work) return false;
  profiler_.EndChannel(report.event, slot.gpu_ns);
  return true;
}

}  // namespace rig
