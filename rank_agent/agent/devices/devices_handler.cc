// Drivers block when their device is in trouble, so they are only ever called on threads that
// nobody has to wait for.
#include <fmt/core.h>

#include <future>
#include <thread>

#include "rank_agent/agent/devices/gpu_monitor.h"
#include "rank_agent/agent/devices/infiniband.h"
#include "rank_agent/agent/handlers.h"
#include "schemas/base/system.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;
using Pids = std::set<pid_t>;

constexpr char kInfinibandFolder[] = "/sys/class/infiniband";
// A driver that many processes are starting up on is slow, but not for this long.
constexpr auto kStuckAfter = 10s;

// One reading at a time, which all who ask meanwhile share.
template <typename Result>
class Reader {
 public:
  Reader(std::string name, std::function<Result(const Pids&)> read)
      : name_(std::move(name)), read_(std::move(read)) {}

  void Begin(const Pids& ranks) {
    const std::lock_guard lock(mutex_);
    if (reading_.valid() && reading_.wait_for(0s) != std::future_status::ready) return;
    std::packaged_task<void()> task([this, ranks] {
      Result result = read_(ranks);
      const std::lock_guard done(mutex_);
      latest_ = std::move(result);
    });
    reading_ = task.get_future();
    began_ = Clock::now();
    std::thread(std::move(task)).detach();
  }

  // The reading under way if it ends by then, or else the one before it.
  Result Await(Instant deadline, std::string& stuck) {
    std::unique_lock lock(mutex_);
    const auto reading = reading_;
    const Instant began = began_;
    lock.unlock();
    const bool late =
        reading.wait_until(std::min(deadline, began + kStuckAfter)) != std::future_status::ready;
    lock.lock();
    if (late && (!latest_.empty() || Clock::now() - began >= kStuckAfter))
      stuck = fmt::format("{} has not answered for {:.1f} s", name_, Seconds(Clock::now() - began));
    return latest_;
  }

  Result Latest() {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

 private:
  const std::string name_;
  const std::function<Result(const Pids&)> read_;
  std::mutex mutex_;
  std::shared_future<void> reading_;
  Instant began_;
  Result latest_;
};

// These two are made on a reader's thread, and never destroyed.
GpuMonitor& Gpus() {
  static GpuMonitor& monitor = *new GpuMonitor;
  return monitor;
}

PortMonitor& Ports() {
  static PortMonitor& monitor = *new PortMonitor(kInfinibandFolder);
  static std::once_flag once;
  std::call_once(once, [] {
    std::thread([] {
      for (; monitor.HasPorts(); std::this_thread::sleep_for(5s)) monitor.NoteStates();
    }).detach();
  });
  return monitor;
}

struct Readers {
  Reader<std::vector<Gpu>> gpus{"the GPU driver",
                                [](const Pids& ranks) { return Gpus().Read(ranks); }};
  Reader<std::vector<NetworkPort>> ports{"the InfiniBand driver",
                                         [](const Pids&) { return Ports().Read(200ms); }};
};

Readers& TheReaders() {
  static Readers& readers = *new Readers;
  return readers;
}

Readers& BeginReading(const Pids& ranks) {
  Readers& readers = TheReaders();
  readers.gpus.Begin(ranks);
  readers.ports.Begin(ranks);
  return readers;
}

// The monitor knows ranks by their pids. A request numbers all those of the worlds that it asks.
RankSet Numbered(const RankSet& pids, const Work& work) {
  std::vector<Rank> numbers;
  for (const auto& [slot, rank] : work.view->ranks) {
    const Membership& its = rank.InForce();
    const auto peer = std::ranges::find_if(work.ranks, [&](const LocalRank& asked) {
      return asked.InForce().size == its.size && asked.InForce().store == its.store;
    });
    if (pids.Contains(rank.info.pid) && peer != work.ranks.end())
      numbers.push_back(peer->Offset() + its.rank);
  }
  return RankSet::Of(std::move(numbers));
}

}  // namespace

std::vector<Gpu> LastGpusRead() {
  return TheReaders().gpus.Latest();
}

void WatchDevices(const std::vector<ProcessInfo>& processes) {
  Pids ranks;
  for (const ProcessInfo& info : processes) {
    if (info.role == Role::kRank && !info.is_helper) ranks.insert(info.pid);
  }
  BeginReading(ranks);
}

void HandleDevices(const Work& work) {
  Pids ranks;
  // One reading serves all who ask, so it covers the ranks that this request leaves out.
  for (const auto& [slot, rank] : work.view->ranks) {
    if (!rank.info.is_helper) ranks.insert(rank.info.pid);
  }
  HostDevices devices{HostName()};
  for (const LocalRank& rank : work.ranks) devices.ranks.Add(rank.number);
  const Instant now = Clock::now();
  const Instant deadline = now + (work.answer->Deadline() - now) / 2;
  Readers& readers = BeginReading(ranks);
  devices.ports = readers.ports.Await(deadline, devices.stuck);
  devices.gpus = readers.gpus.Await(deadline, devices.stuck);
  if (!devices.gpus.empty()) Gpus().AddXids(devices.gpus);
  for (Gpu& gpu : devices.gpus) {
    gpu.ranks = Numbered(gpu.ranks, work);
    gpu.owners = Numbered(gpu.owners, work);
  }
  work.answer->Send(devices.ranks, Encode(devices));
}

}  // namespace hangscope
