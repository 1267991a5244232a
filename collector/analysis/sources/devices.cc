// What GPUs and network ports say. Only a fault that a device itself reports may lead to blame. No
// real device has confirmed the thresholds, so they spare a rank or make it a suspect.
#include <algorithm>

#include "collector/analysis/sources/known_errors.h"
#include "collector/analysis/sources/sources.h"

namespace hangscope {
namespace {

// A kernel that waits for its peers fills the GPU's time, and hardly touches its memory.
constexpr int kComputingMemoryPercent = 5;
constexpr int kComputingPowerPercent = 60;
constexpr int64_t kMovingBytesPerSecond = 10'000'000;
constexpr int kThrottledClockPercent = 80;

class DeviceReader {
 public:
  explicit DeviceReader(Facts& facts) : facts_(facts) {}

  void Read(const HostDevices& host) {
    const RankSet ranks = host.ranks & facts_.all_ranks;
    if (ranks.empty() || (host.gpus.empty() && host.ports.empty())) return;
    facts_.with_devices |= ranks;
    const bool owners_known =
        std::ranges::any_of(host.gpus, [](const Gpu& gpu) { return !gpu.owners.empty(); });
    for (const Gpu& gpu : host.gpus) Read(host, gpu, owners_known ? gpu.owners & ranks : ranks);
    for (const NetworkPort& port : host.ports) Read(host, port, ranks);
  }

  void Finish(const std::vector<CountedGroup>& counted_groups) {
    RankSet troubled_in_nccl;
    for (const CountedGroup& group : counted_groups) troubled_in_nccl |= group.troubled;
    for (Wait& wait : facts_.waits.all) {
      if (!wait.missing.empty()) continue;
      MarkTransfers(wait);
      const auto single_out = [&](Wait::Oddity oddity, const RankSet& ranks) {
        const RankSet odd = ranks & wait.waiters;
        if (!wait.odd.empty() || odd.empty() || 2 * odd.size() > wait.waiters.size()) return;
        wait.odd = odd;
        wait.oddity = oddity;
      };
      single_out(Wait::kTroubledInNccl, troubled_in_nccl);
      if (Within(wait.waiters, facts_.computing.yes | facts_.computing.no))
        single_out(Wait::kComputes, facts_.computing.yes);
      single_out(Wait::kTroubledDevice, troubled_);
    }
    MarkThrottled();
  }

 private:
  // Whether these ranks have finished nothing that they entered in that time.
  bool StillSince(const RankSet& ranks, int64_t age_ms) const {
    return ranks == facts_.Where(ranks, [&](const RankFacts& its) {
      if (its.row == nullptr) return false;
      const int64_t last_ns = LastFinishedNs(facts_, its);
      return last_ns == 0 || 1e3 * its.AgeOf(last_ns) >= static_cast<double>(age_ms);
    });
  }

  void Read(const HostDevices& host, const Gpu& gpu, const RankSet& ranks) {
    if (ranks.empty()) return;
    const bool placed = !gpu.owners.empty();
    const bool lasting = gpu.lost || gpu.error == Gpu::kNeedsReset;
    bool faulty = lasting;
    bool troubled = gpu.error != 0 || gpu.NewEccErrors() > 0 || gpu.nvlinks_lost > 0;
    for (const XidEvent& xid : gpu.xids) {
      if (StillSince(ranks, xid.age_ms)) (XidOf(xid.code).stops_the_gpu ? faulty : troubled) = true;
    }
    if (faulty) facts_.device_faults.push_back({&host, &gpu, ranks, placed, lasting});
    if (troubled) troubled_ |= ranks;
    if (!placed || !host.stuck.empty()) return;
    if (gpu.memory_activity >= 0) {
      facts_.computing.Set(ranks, gpu.memory_activity >= kComputingMemoryPercent ||
                                      gpu.power_percent >= kComputingPowerPercent);
    }
    if (gpu.clock_mhz > 0) clocked_.push_back(&gpu);
  }

  void Read(const HostDevices& host, const NetworkPort& port, const RankSet& ranks) {
    if (port.lost && port.bytes_during_job > 0 && StillSince(ranks, port.lost_ms_ago))
      facts_.device_faults.push_back({&host, nullptr, ranks});
    if (!host.stuck.empty()) return;
    if (port.bytes_per_second >= kMovingBytesPerSecond) {
      moving_hosts_[&host] += static_cast<double>(port.bytes_per_second);
    } else if (std::ranges::any_of(port.errors, &ErrorCounter::recent) &&
               StillSince(ranks, port.recent_ms)) {
      troubled_ |= ranks;
    }
  }

  // Traffic at one end alone is that of a file system.
  void MarkTransfers(const Wait& wait) {
    const auto in_it = [&](const auto& moving) {
      return Overlap(moving.first->ranks, wait.waiters);
    };
    if (std::ranges::count_if(moving_hosts_, in_it) < 2) return;
    for (const auto& [host, bytes] : moving_hosts_) {
      facts_.transferring |= host->ranks & wait.waiters;
      for (const Rank rank : (host->ranks & wait.waiters).ToVector())
        facts_.ranks[rank].work.network_bytes = static_cast<float>(bytes);
    }
  }

  void MarkThrottled() {
    if (clocked_.empty()) return;
    std::ranges::sort(clocked_, {}, &Gpu::clock_mhz);
    const int64_t usual = clocked_[clocked_.size() / 2]->clock_mhz;
    for (const Gpu* gpu : clocked_) {
      if (gpu->Throttled() && int64_t{100} * gpu->clock_mhz < kThrottledClockPercent * usual)
        facts_.throttled |= gpu->owners & facts_.all_ranks;
    }
  }

  Facts& facts_;
  RankSet troubled_;
  std::vector<const Gpu*> clocked_;
  std::map<const HostDevices*, double> moving_hosts_;
};

}  // namespace

void AddDevices(const Snapshot& snapshot, Facts& facts) {
  DeviceReader reader(facts);
  for (const HostDevices& host : snapshot.devices) reader.Read(host);
  reader.Finish(snapshot.counted_groups);
}

}  // namespace hangscope
