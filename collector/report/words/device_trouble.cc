#include "collector/report/words/device_trouble.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "collector/analysis/sources/known_errors.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::string DescribeXid(int32_t code) {
  const std::string_view meaning = XidOf(code).meaning;
  return meaning.empty() ? fmt::format("Xid {}", code) : fmt::format("Xid {} ({})", code, meaning);
}

}  // namespace

std::vector<std::string> TroublesOf(const Gpu& gpu) {
  std::vector<std::string> troubles;
  const std::string name = gpu.owners.empty()
                               ? fmt::format("GPU {}", gpu.index)
                               : fmt::format("GPU {} ({})", gpu.index, Label(gpu.owners));
  const auto add = [&](const std::string& what) { troubles.push_back(name + " " + what); };
  if (gpu.lost) add("has fallen off the bus");
  if (gpu.error != 0)
    add(gpu.error == Gpu::kNeedsReset ? "needs a reset" : "gives NVML an unknown error");
  for (const XidEvent& xid : gpu.xids | std::views::reverse) {
    add(fmt::format("reported {} {} ago", DescribeXid(xid.code),
                    DescribeSeconds(static_cast<double>(xid.age_ms) / 1e3)));
  }
  if (gpu.NewEccErrors() > 0) add("has had " + Count(gpu.NewEccErrors(), "uncorrected ECC error"));
  if (gpu.nvlinks_lost > 0) add("has lost " + Count(gpu.nvlinks_lost, "NVLink"));
  if (gpu.Throttled()) {
    add(fmt::format("is throttled to {} of {} MHz ({})", gpu.clock_mhz, gpu.top_clock_mhz,
                    Printable(Join(gpu.throttling, ", "))));
  }
  return troubles;
}

std::vector<std::string> TroublesOf(const NetworkPort& port) {
  std::vector<std::string> troubles;
  if (port.lost)
    troubles.push_back(fmt::format("port {} was active, and is {}", port.name, port.state));
  if (!port.rate_at_start.empty())
    troubles.push_back(
        fmt::format("port {} has slowed from {} to {}", port.name, port.rate_at_start, port.rate));
  std::vector<std::string> counts;
  for (const ErrorCounter& counter : port.errors) {
    if (counter.during_job > 0)
      counts.push_back(fmt::format("{} +{}", counter.name, counter.during_job));
    if (counter.full)
      troubles.push_back(
          fmt::format("port {} may hide errors: its {} is full", port.name, counter.name));
  }
  if (!counts.empty()) {
    troubles.push_back(
        fmt::format("port {} has had errors during the job: {}", port.name, Join(counts, ", ")));
  }
  for (std::string& trouble : troubles) trouble = Printable(trouble);
  return troubles;
}

std::vector<std::string> TroublesOf(const HostDevices& host, const std::optional<RankSet>& ranks) {
  std::vector<std::string> troubles;
  if (!host.stuck.empty()) troubles.push_back(Printable(host.stuck));
  for (const Gpu& gpu : host.gpus) {
    if (!ranks || Overlap(gpu.owners, *ranks))
      std::ranges::move(TroublesOf(gpu), std::back_inserter(troubles));
  }
  for (const NetworkPort& port : host.ports)
    std::ranges::move(TroublesOf(port), std::back_inserter(troubles));
  return troubles;
}

void AddDeviceTrouble(const std::vector<HostDevices>& hosts, WordedFinding& finding) {
  constexpr size_t kMostLines = 4;
  const RankSet ranks = finding.WhoseDevicesMatter();
  size_t count = 0;
  for (const HostDevices& host : hosts) {
    if (!Overlap(host.ranks, ranks)) continue;
    for (const std::string& trouble : TroublesOf(host, ranks)) {
      if (finding.summary.find(trouble) == std::string::npos && ++count <= kMostLines)
        finding.evidence.push_back(fmt::format("on {}, {}", Printable(host.host), trouble));
    }
  }
  if (count > kMostLines) {
    finding.evidence.push_back(fmt::format("`hangscope status` shows {}",
                                           Count(count - kMostLines, "more device problem")));
  }
}

}  // namespace hangscope
