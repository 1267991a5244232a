// NVML's header is not in every CUDA Toolkit, so its few types and numbers are spelt out here.
#include "rank_agent/agent/devices/gpu_monitor.h"

#include <dlfcn.h>

#include <bit>
#include <thread>
#include <utility>

namespace hangscope {
namespace {

enum Result : int {
  kSuccess = 0,
  kTimeout = 10,
  kFunctionNotFound = 13,
  kGpuIsLost = 15,
  kUnknownError = 999
};
constexpr int kSmClock = 1;
constexpr int kCoreSensor = 0;
constexpr int kCorrected = 0;
constexpr int kUncorrected = 1;
constexpr int kSinceDriverLoad = 0;
constexpr uint64_t kXidEvents = 8;
constexpr unsigned kMostNvlinks = 36;
constexpr size_t kXidsKept = 8;

constexpr std::pair<uint64_t, std::string_view> kThrottling[] = {
    {0x04, "power cap"}, {0x08, "hardware slowdown"}, {0x60, "heat"}, {0x80, "power brake"}};

struct Utilisation {
  unsigned gpu;
  unsigned memory;
};

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct GpuUser {
  unsigned pid;
  uint64_t memory;
  unsigned instances[2];
};

struct Event {
  void* device;
  uint64_t type;
  uint64_t xid;
  unsigned instances[2];
};

// Returns whether the result says that the GPU itself is in trouble.
bool NoteTrouble(int result, Gpu& gpu) {
  gpu.lost = result == kGpuIsLost;
  if (result == Gpu::kNeedsReset || result == kUnknownError) gpu.error = result;
  return gpu.lost || gpu.error != 0;
}

}  // namespace

template <typename... Arguments>
int GpuMonitor::Call(const char* name, Arguments... arguments) const {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
  return function == nullptr ? kFunctionNotFound : function(arguments...);
}

// For a function whose last argument gets a number. -1 if it fails.
template <typename Value, typename... Arguments>
int64_t GpuMonitor::Ask(const char* name, Arguments... arguments) const {
  Value value = 0;
  return Call(name, arguments..., &value) == kSuccess ? static_cast<int64_t>(value) : -1;
}

GpuMonitor::GpuMonitor() : library_(dlopen("libnvidia-ml.so.1", RTLD_LAZY)) {
  if (library_ == nullptr || Call("nvmlInit_v2") != kSuccess) return;
  void* events = nullptr;
  Call("nvmlEventSetCreate", &events);
  const int64_t count = Ask<unsigned>("nvmlDeviceGetCount_v2");
  for (unsigned index = 0; index < count; ++index) {
    Device device{.fixed = {.index = static_cast<int32_t>(index)}};
    const int result = Call("nvmlDeviceGetHandleByIndex_v2", index, &device.handle);
    if (NoteTrouble(result, device.fixed)) devices_.push_back({.fixed = device.fixed});
    if (result != kSuccess) continue;
    const auto text = [&](const char* name) {
      char letters[96] = "";
      Call(name, device.handle, letters, unsigned{sizeof(letters) - 1});
      return std::string(letters);
    };
    device.fixed.name = text("nvmlDeviceGetName");
    device.fixed.uuid = text("nvmlDeviceGetUUID");
    device.fixed.ecc_uncorrected_at_start =
        Ask<uint64_t>("nvmlDeviceGetTotalEccErrors", device.handle, kUncorrected, kSinceDriverLoad);
    device.nvlinks_at_start = Nvlinks(device.handle, true);
    if (events != nullptr) Call("nvmlDeviceRegisterEvents", device.handle, kXidEvents, events);
    devices_.push_back(std::move(device));
  }
  if (events != nullptr) std::thread(&GpuMonitor::CollectXids, this, events).detach();
}

uint64_t GpuMonitor::Nvlinks(void* handle, bool active) const {
  uint64_t links = 0;
  for (unsigned link = 0; link < kMostNvlinks; ++link) {
    if (Ask<int>("nvmlDeviceGetNvLinkState", handle, link) == (active ? 1 : 0))
      links |= uint64_t{1} << link;
  }
  return links;
}

void GpuMonitor::CollectXids(void* events) {
  constexpr unsigned kPatienceMs = 5000;
  for (Event event{};;) {
    const int result = Call("nvmlEventSetWait_v2", events, &event, kPatienceMs);
    // A lost GPU makes it fail at once.
    if (result != kSuccess && result != kTimeout)
      std::this_thread::sleep_for(std::chrono::milliseconds(kPatienceMs));
    if (result != kSuccess) continue;
    const std::lock_guard lock(mutex_);
    for (Device& device : devices_) {
      if (device.handle != event.device) continue;
      std::erase_if(device.xids,
                    [&](const auto& xid) { return std::cmp_equal(xid.first, event.xid); });
      if (device.xids.size() == kXidsKept) device.xids.erase(device.xids.begin());
      device.xids.emplace_back(static_cast<int32_t>(event.xid), Clock::now());
    }
  }
}

void GpuMonitor::Measure(const Device& device, Gpu& gpu) const {
  void* const handle = device.handle;
  Memory memory{};
  const int result = Call("nvmlDeviceGetMemoryInfo", handle, &memory);
  if (NoteTrouble(result, gpu)) return;
  if (result == kSuccess) {
    gpu.memory_bytes = static_cast<int64_t>(memory.total);
    gpu.memory_used_bytes = static_cast<int64_t>(memory.used);
  }
  if (Utilisation use{}; Call("nvmlDeviceGetUtilizationRates", handle, &use) == kSuccess) {
    gpu.utilisation = static_cast<int32_t>(use.gpu);
    gpu.memory_activity = static_cast<int32_t>(use.memory);
  }
  const int64_t power = Ask<unsigned>("nvmlDeviceGetPowerUsage", handle);
  const int64_t limit = Ask<unsigned>("nvmlDeviceGetEnforcedPowerLimit", handle);
  if (power >= 0 && limit > 0) gpu.power_percent = static_cast<int32_t>(100 * power / limit);
  gpu.clock_mhz = Ask<unsigned>("nvmlDeviceGetClockInfo", handle, kSmClock);
  gpu.top_clock_mhz = Ask<unsigned>("nvmlDeviceGetMaxClockInfo", handle, kSmClock);
  gpu.celsius = Ask<unsigned>("nvmlDeviceGetTemperature", handle, kCoreSensor);
  const int64_t reasons = Ask<uint64_t>("nvmlDeviceGetCurrentClocksThrottleReasons", handle);
  for (const auto& [bits, reason] : kThrottling) {
    if (reasons > 0 && (reasons & bits) != 0) gpu.throttling.emplace_back(reason);
  }
  gpu.ecc_corrected =
      Ask<uint64_t>("nvmlDeviceGetTotalEccErrors", handle, kCorrected, kSinceDriverLoad);
  gpu.ecc_uncorrected =
      Ask<uint64_t>("nvmlDeviceGetTotalEccErrors", handle, kUncorrected, kSinceDriverLoad);
  gpu.nvlinks_up = std::popcount(Nvlinks(handle, true));
  gpu.nvlinks_lost = std::popcount(device.nvlinks_at_start & Nvlinks(handle, false));
}

// A GPU stays the rank's that has died on it. Many ranks also make a stray context on the first.
void GpuMonitor::FindUsers(const std::set<pid_t>& ranks) {
  std::map<pid_t, uint64_t> most;
  for (Device& device : devices_) {
    std::vector<GpuUser> users(256);
    auto count = static_cast<unsigned>(users.size());
    const bool listed =
        device.handle != nullptr && Call("nvmlDeviceGetComputeRunningProcesses_v3", device.handle,
                                         &count, users.data()) == kSuccess;
    users.resize(listed ? count : 0);
    for (const GpuUser& user : users) {
      const auto rank = ranks.find(static_cast<pid_t>(user.pid));
      if (rank != ranks.end()) device.memory_bytes[*rank] = user.memory;
    }
    std::erase_if(device.memory_bytes, [&](const auto& one) { return !ranks.contains(one.first); });
    for (const auto& [rank, bytes] : device.memory_bytes) most[rank] = std::max(most[rank], bytes);
  }
  for (Device& device : devices_) {
    device.fixed.ranks = device.fixed.owners = {};
    for (const auto& [rank, bytes] : device.memory_bytes) {
      device.fixed.ranks |= RankSet{rank};
      if (bytes == most[rank]) device.fixed.owners.Add(rank);
    }
  }
}

std::vector<Gpu> GpuMonitor::Read(const std::set<pid_t>& ranks) {
  FindUsers(ranks);
  std::vector<Gpu> gpus;
  for (const Device& device : devices_) {
    Gpu& gpu = gpus.emplace_back(device.fixed);
    if (device.handle != nullptr) Measure(device, gpu);
  }
  return gpus;
}

void GpuMonitor::AddXids(std::vector<Gpu>& gpus) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < gpus.size(); ++i) {
    for (const auto& [code, time] : devices_[i].xids)
      gpus[i].xids.push_back({code, Milliseconds(Clock::now() - time)});
  }
}

}  // namespace hangscope
