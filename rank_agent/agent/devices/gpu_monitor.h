// The host's GPUs, through NVML. A call may block for good in the driver. One Read at a time.
#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "schemas/base/clock.h"
#include "schemas/payloads/devices.h"

namespace hangscope {

// Never destroyed, since its thread runs until the process ends.
class GpuMonitor {
 public:
  // Has no GPUs if the host has no NVML.
  GpuMonitor();

  // Without Xids, and with pids for ranks.
  std::vector<Gpu> Read(const std::set<pid_t>& ranks);
  // To what Read has given. It does not wait for the driver.
  void AddXids(std::vector<Gpu>& gpus);

 private:
  struct Device {
    void* handle = nullptr;
    Gpu fixed;  // what a GPU that is lost can no longer say
    uint64_t nvlinks_at_start = 0;
    std::map<pid_t, uint64_t> memory_bytes;
    std::vector<std::pair<int32_t, Instant>> xids;
  };

  template <typename... Arguments>
  int Call(const char* name, Arguments... arguments) const;
  template <typename Value, typename... Arguments>
  int64_t Ask(const char* name, Arguments... arguments) const;
  // A link that the driver cannot tell of is in neither state.
  uint64_t Nvlinks(void* handle, bool active) const;
  void FindUsers(const std::set<pid_t>& ranks);
  void Measure(const Device& device, Gpu& gpu) const;
  void CollectXids(void* events);

  void* const library_;
  std::mutex mutex_;  // for `xids`
  std::vector<Device> devices_;
};

}  // namespace hangscope
