#include "tests/rig/nccl/scripted.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "tests/rig/cuda/hooks.h"

namespace rig {

using namespace std::chrono_literals;

// How many of each have begun on each rank's GPU, by communicator and position.
struct Meeting {
  std::atomic<int> collectives[4][8];
  std::atomic<int> transfers[4][8][8][2];
};

namespace {

constexpr uint64_t kKernelNs = 100'000;

void WaitUntil(const auto& condition) {
  while (!condition()) std::this_thread::sleep_for(200us);
}

}  // namespace

ScriptedNccl::ScriptedNccl(int rank, int version) : rank_(rank), version_(version) {
  const int file = open(getenv("MEETING"), O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, sizeof(Meeting)) != 0) abort();
  meeting_ = static_cast<Meeting*>(
      mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  std::thread(&ScriptedNccl::RunProxy, this).detach();
}

ScriptedNccl::Communicator& ScriptedNccl::Join(int id, const char* name, std::vector<int> ranks) {
  Communicator& joined = communicators_.emplace_back(Communicator{id, std::move(ranks)});
  joined.position = static_cast<int>(std::ranges::find(joined.ranks, rank_) - joined.ranks.begin());
  const auto size = static_cast<int>(joined.ranks.size());
  std::thread([&] {
    joined.profiler.emplace(version_, 0xabc0 + id, name, size, joined.position);
  }).join();
  if (!joined.profiler->IsLoaded()) abort();
  return joined;
}

void ScriptedNccl::Destroy(Communicator& communicator) {
  communicator.profiler->Finalize();
}

void ScriptedNccl::Abort(Communicator& communicator) {
  aborted_ = &communicator;
  Synchronize();
  Destroy(communicator);
}

void ScriptedNccl::Launch(Communicator& communicator, const std::vector<Call>& calls) {
  Profiler& profiler = *communicator.profiler;
  Kernel kernel{&communicator, calls};
  void* group = profiler.OpenGroup(false);
  for (Call& call : kernel.calls) profiler.AddCall(group, call, false);
  profiler.CloseGroup(group);
  while (cannot_connect) pause();
  std::thread([&] { kernel.operations = profiler.Enqueue(kernel.calls, false); }).join();
  profiler.Stop(group);
  ++pending_;
  const std::lock_guard lock(mutex_);
  stream_.push_back(std::move(kernel));
  on_launch_.notify_one();
}

void ScriptedNccl::Capture(Communicator& communicator, Call call) const {
  const Profiler& profiler = *communicator.profiler;
  void* group = profiler.OpenGroup(true);
  profiler.AddCall(group, call, true);
  profiler.CloseGroup(group);
  profiler.Stop(group);
}

void ScriptedNccl::Replay(Communicator& communicator, const Call& call,
                          bool has_network_hop) const {
  if (has_network_hop) communicator.profiler->Enqueue({call}, true);
}

void ScriptedNccl::Synchronize() {
  // Mostly asleep, so that a healthy job leaves the test its cores.
  for (int naps = 0; pending_ > 0 && naps < 200; ++naps) std::this_thread::sleep_for(1ms);
  WaitForDevice([&] { return pending_ == 0; });
}

void ScriptedNccl::RunProxy() {
  while (true) {
    std::unique_lock lock(mutex_);
    on_launch_.wait(lock, [&] { return !stream_.empty(); });
    const Kernel kernel = std::move(stream_.front());
    stream_.pop_front();
    lock.unlock();
    if (kernel.communicator->reports_early) EndChannels(kernel, BeginChannels(kernel, 1), 2);
    WaitUntil([&] { return !gpu_is_occupied; });
    Run(kernel);
    --pending_;
  }
}

std::vector<void*> ScriptedNccl::BeginChannels(const Kernel& kernel, uint64_t gpu_ns) const {
  std::vector<void*> channels;
  for (size_t i = 0; i < kernel.calls.size(); ++i) {
    const Call& call = kernel.calls[i];
    if (call.IsTransfer() && call.root_or_peer == kernel.communicator->position) continue;
    for (uint8_t channel = 0; channel < call.channels; ++channel)
      channels.push_back(
          kernel.communicator->profiler->BeginChannel(kernel.operations[i], channel, gpu_ns));
  }
  return channels;
}

void ScriptedNccl::EndChannels(const Kernel& kernel, const std::vector<void*>& channels,
                               uint64_t gpu_ns) const {
  for (void* channel : channels) kernel.communicator->profiler->EndChannel(channel, gpu_ns);
}

void ScriptedNccl::Run(const Kernel& kernel) {
  // The GPU's timer has nothing to do with the host's.
  const auto gpu_ns = []() -> uint64_t {
    return std::chrono::steady_clock::now().time_since_epoch().count();
  };
  auto& [id, ranks, position, profiler, reports_early] = *kernel.communicator;
  const uint64_t began_ns = gpu_ns();
  const auto channels = reports_early ? std::vector<void*>() : BeginChannels(kernel, began_ns);
  std::vector<std::pair<std::atomic<int>*, int>> awaited;
  for (const Call& call : kernel.calls) {
    if (call.IsTransfer() && call.root_or_peer == position) {
      reports_early = true;
      continue;
    }
    if (call.IsTransfer()) {
      const int sends = call.IsSend() ? 1 : 0;
      awaited.emplace_back(&meeting_->transfers[id][call.root_or_peer][position][1 - sends],
                           ++meeting_->transfers[id][position][call.root_or_peer][sends]);
      continue;
    }
    const int count = ++meeting_->collectives[id][position];
    for (size_t member = 0; member < ranks.size(); ++member)
      awaited.emplace_back(&meeting_->collectives[id][member], count);
  }
  const auto met = [&] {
    return std::ranges::all_of(awaited, [](const auto& one) { return *one.first >= one.second; });
  };
  // The last to come takes exactly the time of the transfer.
  const bool last = met();
  WaitUntil([&] { return met() || aborted_ == kernel.communicator; });
  if (!met()) return;
  std::this_thread::sleep_for(std::chrono::nanoseconds(kKernelNs));
  EndChannels(kernel, channels, last ? began_ns + kKernelNs : gpu_ns());
}

}  // namespace rig
