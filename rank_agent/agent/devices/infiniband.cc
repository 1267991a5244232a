#include "rank_agent/agent/devices/infiniband.h"

#include <algorithm>

#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kErrorCounters[] = {"link_downed",
                                               "link_error_recovery",
                                               "symbol_error",
                                               "port_rcv_errors",
                                               "port_rcv_remote_physical_errors",
                                               "port_xmit_discards",
                                               "local_link_integrity_errors",
                                               "excessive_buffer_overrun_errors"};

std::string Line(const fs::path& file) {
  return std::string(Trim(ReadFile(file, 256).value_or("")));
}

NetworkPort ReadPort(const fs::path& folder, const NetworkPort& at_start) {
  const std::string state = Line(folder / "state");  // "4: ACTIVE"
  NetworkPort port{at_start.name, state.substr(state.rfind(' ') + 1), Line(folder / "rate")};
  port.lost = at_start.state == "ACTIVE" && port.state != "ACTIVE";
  for (const std::string_view name : kErrorCounters) {
    const int64_t total = ParseInteger(Line(folder / "counters" / name)).value_or(0);
    const auto earlier = std::ranges::find(at_start.errors, name, &ErrorCounter::name);
    const int64_t before = earlier == at_start.errors.end() ? 0 : earlier->total;
    const int64_t during_job = at_start.state.empty() ? 0 : std::max<int64_t>(total - before, 0);
    if (total > 0) port.errors.push_back({std::string(name), total, during_job});
  }
  return port;
}

}  // namespace

std::vector<NetworkPort> ReadPorts(const fs::path& folder,
                                   const std::vector<NetworkPort>& at_start) {
  std::vector<NetworkPort> ports;
  std::error_code absent;
  for (const auto& adapter : fs::directory_iterator(folder, absent)) {
    for (const auto& port : fs::directory_iterator(adapter.path() / "ports", absent)) {
      const std::string name =
          adapter.path().filename().string() + ":" + port.path().filename().string();
      const auto earlier = std::ranges::find(at_start, name, &NetworkPort::name);
      ports.push_back(ReadPort(port, earlier == at_start.end() ? NetworkPort{name} : *earlier));
    }
  }
  for (const NetworkPort& earlier : at_start) {
    if (std::ranges::count(ports, earlier.name, &NetworkPort::name) == 0)
      ports.push_back({.name = earlier.name, .state = "GONE", .lost = earlier.state == "ACTIVE"});
  }
  std::ranges::sort(ports, {}, &NetworkPort::name);
  return ports;
}

}  // namespace hangscope
