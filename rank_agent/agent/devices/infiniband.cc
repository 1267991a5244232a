#include "rank_agent/agent/devices/infiniband.h"

#include <cmath>
#include <thread>
#include <utility>

#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

// With their widths in bits. Those of InfiniBand's own standard stick when they are full.
constexpr std::pair<std::string_view, int> kErrorCounters[] = {
    {"counters/link_downed", 8},
    {"counters/link_error_recovery", 8},
    {"counters/symbol_error", 16},
    {"counters/port_rcv_errors", 16},
    {"counters/port_rcv_remote_physical_errors", 16},
    {"counters/port_xmit_discards", 16},
    {"counters/local_link_integrity_errors", 4},
    {"counters/excessive_buffer_overrun_errors", 4},
    {"hw_counters/local_ack_timeout_err", 62},
    {"hw_counters/packet_seq_err", 62},
    {"hw_counters/req_transport_retries_exceeded", 62},
    {"hw_counters/retrans_timeout_events", 62},
    {"hw_counters/unresponsive_remote_events", 62}};

std::string Line(const fs::path& file) {
  return std::string(Trim(ReadFile(file, 256).value_or("")));
}

std::string StateOf(const fs::path& folder) {
  const std::string state = Line(folder / "state");  // "4: ACTIVE"
  return state.empty() ? "GONE" : state.substr(state.rfind(' ') + 1);
}

int64_t BytesOf(const fs::path& folder) {
  const auto count = [&](const char* file) {
    return ParseInteger(Line(folder / file)).value_or(0);
  };
  return 4 * (count("counters/port_xmit_data") + count("counters/port_rcv_data")) +
         count("hw_counters/tx_bytes") + count("hw_counters/rx_bytes");
}

double Gigabits(const std::string& rate) {
  return std::strtod(rate.c_str(), nullptr);
}

}  // namespace

PortMonitor::PortMonitor(const fs::path& folder) {
  std::error_code absent;
  for (const auto& adapter : fs::directory_iterator(folder, absent)) {
    for (const fs::path& port : fs::directory_iterator(adapter.path() / "ports", absent)) {
      const std::string name = adapter.path().filename().string() + ":" + port.filename().string();
      ReadErrors(ports_[name] = {port, StateOf(port), Line(port / "rate"), BytesOf(port)});
    }
  }
}

std::vector<ErrorCounter> PortMonitor::ReadErrors(Port& port) {
  std::vector<ErrorCounter> errors;
  for (const auto& [file, bits] : kErrorCounters) {
    const auto total = ParseInteger(Line(port.folder / file));
    if (!total) continue;
    Counts& counts = port.errors.try_emplace(file, Counts{*total, *total}).first->second;
    if (*total < counts.last) counts = {0, 0};  // Someone has cleared it.
    const int64_t recent = *total - std::exchange(counts.last, *total);
    if (*total > 0) {
      errors.push_back({std::string(BaseName(file)), *total, *total - counts.first, recent,
                        *total == (int64_t{1} << bits) - 1});
    }
  }
  return errors;
}

void PortMonitor::NoteStates() {
  const std::lock_guard lock(mutex_);
  for (auto& [name, port] : ports_) {
    const bool lost = port.state_at_start == "ACTIVE" && StateOf(port.folder) != "ACTIVE";
    port.lost_at = lost ? std::optional(port.lost_at.value_or(Clock::now())) : std::nullopt;
  }
}

std::vector<NetworkPort> PortMonitor::Read(Duration window) {
  if (!HasPorts()) return {};
  NoteStates();
  const std::lock_guard lock(mutex_);
  const Instant began = Clock::now();
  std::map<std::string, int64_t> before;
  for (const auto& [name, port] : ports_) before[name] = BytesOf(port.folder);
  std::this_thread::sleep_for(window);
  std::vector<NetworkPort> found;
  for (auto& [name, port] : ports_) {
    NetworkPort& now =
        found.emplace_back(NetworkPort{name, StateOf(port.folder), Line(port.folder / "rate"),
                                       port.lost_at.has_value(), ReadErrors(port)});
    if (!now.lost && Gigabits(now.rate) < Gigabits(port.rate_at_start))
      now.rate_at_start = port.rate_at_start;
    if (now.lost) now.lost_ms_ago = Milliseconds(began - *port.lost_at);
    const int64_t bytes = BytesOf(port.folder);
    now.bytes_during_job = bytes - port.bytes_at_start;
    now.bytes_per_second =
        std::llround(static_cast<double>(bytes - before[name]) / Seconds(Clock::now() - began));
    now.recent_ms = Milliseconds(began - read_at_);
  }
  read_at_ = began;
  return found;
}

}  // namespace hangscope
