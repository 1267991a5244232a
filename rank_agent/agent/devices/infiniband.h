// The state of the host's InfiniBand, RoCE and EFA ports, from sysfs. Thread-safe.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "schemas/base/clock.h"
#include "schemas/payloads/devices.h"

namespace hangscope {

class PortMonitor {
 public:
  // `folder` is /sys/class/infiniband. What is new is told from how the ports are now.
  explicit PortMonitor(const std::filesystem::path& folder);

  bool HasPorts() const { return !ports_.empty(); }
  // Notes when a port goes down, which the kernel does not.
  void NoteStates();
  // Takes `window`, over which it measures the traffic.
  std::vector<NetworkPort> Read(Duration window);

 private:
  struct Counts {
    int64_t first;  // that could be read
    int64_t last;
  };
  struct Port {
    std::filesystem::path folder;
    std::string state_at_start;
    std::string rate_at_start;
    int64_t bytes_at_start = 0;
    std::optional<Instant> lost_at;
    std::map<std::string_view, Counts> errors;
  };

  static std::vector<ErrorCounter> ReadErrors(Port& port);

  std::mutex mutex_;
  std::map<std::string, Port> ports_;
  Instant read_at_ = Clock::now();
};

}  // namespace hangscope
