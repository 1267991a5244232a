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
using RanksByPid = std::map<pid_t, Rank>;

constexpr char kInfinibandFolder[] = "/sys/class/infiniband";
// A driver that many processes are starting up on is slow, but not for this long.
constexpr auto kStuckAfter = 10s;

// One reading at a time, which all who ask meanwhile share.
template <typename Result>
class Reader {
 public:
  Reader(std::string name, std::function<Result(const RanksByPid&)> read)
      : name_(std::move(name)), read_(std::move(read)) {}

  void Begin(const RanksByPid& ranks) {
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
    if (reading.wait_until(std::min(deadline, began + kStuckAfter)) != std::future_status::ready &&
        Clock::now() - began >= kStuckAfter) {
      stuck = fmt::format("{} has not answered for {:.0f} s", name_, Seconds(Clock::now() - began));
    }
    lock.lock();
    return latest_;
  }

 private:
  const std::string name_;
  const std::function<Result(const RanksByPid&)> read_;
  std::mutex mutex_;
  std::shared_future<void> reading_;
  Instant began_;
  Result latest_;
};

struct Readers {
  Reader<std::vector<Gpu>> gpus{"the GPU driver", [](const RanksByPid& ranks) {
                                  static GpuMonitor& monitor = *new GpuMonitor;
                                  return monitor.Read(ranks);
                                }};
  Reader<std::vector<NetworkPort>> ports{"the InfiniBand driver", [](const RanksByPid&) {
                                           static const auto at_start =
                                               ReadPorts(kInfinibandFolder, {});
                                           return ReadPorts(kInfinibandFolder, at_start);
                                         }};
};

Readers& BeginReading(const RanksByPid& ranks) {
  static Readers& readers = *new Readers;
  readers.gpus.Begin(ranks);
  readers.ports.Begin(ranks);
  return readers;
}

}  // namespace

void WatchDevices() {
  BeginReading({});
}

void HandleDevices(const Work& work) {
  RanksByPid ranks;
  // One reading serves all who ask, so it covers the ranks that this request leaves out.
  for (const auto& [slot, rank] : work.view->ranks) {
    if (!rank.info.is_helper) ranks[rank.info.pid] = rank.InForce().rank;
  }
  HostDevices devices{HostName()};
  for (const LocalRank& rank : work.ranks) devices.ranks.Add(rank.number);
  const Instant now = Clock::now();
  const Instant deadline = now + (work.answer->Deadline() - now) / 2;
  Readers& readers = BeginReading(ranks);
  devices.ports = readers.ports.Await(deadline, devices.stuck);
  devices.gpus = readers.gpus.Await(deadline, devices.stuck);
  work.answer->Send(devices.ranks, Encode(devices));
}

}  // namespace hangscope
