#include "collector/report/devices_report.h"

#include <fmt/core.h>

#include "collector/report/json.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/device_trouble.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostListed = 32;

std::string Known(int64_t value, std::string_view unit) {
  return value < 0 ? "-" : fmt::format("{}{}", value, unit);
}

std::vector<std::string> RowOf(const HostDevices& host, const Gpu& gpu) {
  return {host.host,
          std::to_string(gpu.index),
          gpu.name,
          gpu.ranks.empty() ? "-" : gpu.ranks.Brief(),
          Known(gpu.utilisation, "%"),
          gpu.memory_bytes < 0 ? "-"
                               : fmt::format("{:.1f}/{:.0f} GiB",
                                             static_cast<double>(gpu.memory_used_bytes) / 0x1p30,
                                             static_cast<double>(gpu.memory_bytes) / 0x1p30),
          Known(gpu.clock_mhz, " MHz"),
          Known(gpu.celsius, " C"),
          std::to_string(gpu.nvlinks_up)};
}

Json KnownJson(int64_t value) {
  return value < 0 ? Json() : Json(value);
}

Json GpuJson(const Gpu& gpu) {
  const auto xid_json = [](const XidEvent& xid) {
    return Json{{"code", xid.code}, {"age_seconds", static_cast<double>(xid.age_ms) / 1e3}};
  };
  return {{"index", gpu.index},
          {"name", gpu.name},
          {"uuid", gpu.uuid},
          {"ranks", ToJson(gpu.ranks)},
          {"utilisation_percent", KnownJson(gpu.utilisation)},
          {"memory_activity_percent", KnownJson(gpu.memory_activity)},
          {"power_percent", KnownJson(gpu.power_percent)},
          {"memory_used_bytes", KnownJson(gpu.memory_used_bytes)},
          {"memory_bytes", KnownJson(gpu.memory_bytes)},
          {"clock_mhz", KnownJson(gpu.clock_mhz)},
          {"top_clock_mhz", KnownJson(gpu.top_clock_mhz)},
          {"celsius", KnownJson(gpu.celsius)},
          {"throttling", gpu.throttling},
          {"ecc_corrected", KnownJson(gpu.ecc_corrected)},
          {"ecc_uncorrected", KnownJson(gpu.ecc_uncorrected)},
          {"xids", JsonArray(gpu.xids, xid_json)},
          {"nvlinks_up", gpu.nvlinks_up},
          {"nvlinks_lost", gpu.nvlinks_lost},
          {"lost", gpu.lost}};
}

Json PortJson(const NetworkPort& port) {
  const auto counter_json = [](const ErrorCounter& counter) {
    return Json{
        {"name", counter.name}, {"total", counter.total}, {"during_job", counter.during_job}};
  };
  return {{"name", port.name},
          {"state", port.state},
          {"rate", port.rate},
          {"lost", port.lost},
          {"bytes_per_second", port.bytes_per_second},
          {"errors", JsonArray(port.errors, counter_json)}};
}

}  // namespace

std::string DevicesText(const std::vector<HostDevices>& hosts) {
  TextTable table;
  table.Add({"HOST", "GPU", "MODEL", "RANKS", "BUSY", "MEMORY", "CLOCK", "HEAT", "NVLINKS"});
  size_t gpus = 0;
  size_t ports = 0;
  size_t active_ports = 0;
  size_t troubles = 0;
  std::string trouble_text;
  for (const HostDevices& host : hosts) {
    for (const Gpu& gpu : host.gpus) {
      if (++gpus <= kMostListed) table.Add(RowOf(host, gpu));
    }
    ports += host.ports.size();
    active_ports += std::ranges::count(host.ports, "ACTIVE", &NetworkPort::state);
    for (const std::string& trouble : TroublesOf(host)) {
      if (++troubles <= kMostListed)
        trouble_text += fmt::format("  {}: {}\n", Printable(host.host), trouble);
    }
  }
  if (gpus + ports + troubles == 0) return "";
  if (troubles > kMostListed)
    trouble_text += fmt::format("  ... and {} more (--json has all)\n", troubles - kMostListed);
  return fmt::format(
      "\n{}{}{}: {}\n{}", gpus > 0 && gpus <= kMostListed ? table.Render() + "\n" : "",
      Count(gpus, "GPU"),
      ports == 0 ? "" : fmt::format(", {} of {} active", active_ports, Count(ports, "RDMA port")),
      troubles == 0 ? "no problem seen." : Count(troubles, "problem") + ".", trouble_text);
}

Json DevicesJson(const std::vector<HostDevices>& hosts) {
  return JsonArray(hosts, [](const HostDevices& host) {
    return Json{{"host", host.host},
                {"ranks", ToJson(host.ranks)},
                {"gpus", JsonArray(host.gpus, GpuJson)},
                {"ports", JsonArray(host.ports, PortJson)},
                {"problems", TroublesOf(host)}};
  });
}

}  // namespace hangscope
