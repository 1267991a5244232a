#include "rank_agent/agent/gauges/gauge_keeper.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <thread>

#include "rank_agent/agent/gauges/memory_use.h"
#include "rank_agent/agent/handlers.h"
#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Until then it only imports and loads.
bool IsAtWork(const LocalRank& rank) {
  return rank.info.joined && !rank.info.Exited() && !rank.info.ending;
}

bool IsWritten(const Descriptor& file) {
  return file.writes && file.link.starts_with('/') && !file.link.starts_with("/dev/") &&
         !file.link.starts_with("/proc/") && !file.link.starts_with("/memfd:");
}

}  // namespace

void GaugeKeeper::Start(const std::function<Ranks()>& ranks) {
  std::thread([this, ranks] {
    for (;; std::this_thread::sleep_for(2s)) ReadMemory(ranks());
  }).detach();
  std::thread([this, ranks] {
    for (;; std::this_thread::sleep_for(10s)) ReadFiles(ranks());
  }).detach();
}

std::vector<Gauge> GaugeKeeper::All() const {
  const std::lock_guard lock(mutex_);
  return gauges_;
}

void GaugeKeeper::ReadMemory(const Ranks& ranks) {
  std::optional<MemoryUse> around;
  for (const auto& [slot, rank] : ranks) {
    const auto stat = IsAtWork(rank) ? ReadStat(rank.info.pid) : std::nullopt;
    if (!stat || stat->memory_bytes == 0) continue;
    if (!around) {
      around = ReadMemoryAround(rank.info.pid);
      Note({.kind = Gauge::kMemory, .name = around->cgroup, .limit = around->limit}, around->used);
    }
    const Gauge own =
        Note({.kind = Gauge::kOwnMemory, .slot = slot, .limit = around->limit}, stat->memory_bytes);
    if (!own.Grew() || Clock::now() < growth_traced_[slot]) continue;
    Stack place = FindGrowth(rank.info.pid);
    growth_traced_[slot] = Clock::now() + (place.empty() ? 4s : 30s);
    const std::lock_guard lock(mutex_);
    if (!place.empty()) Find(own).grew_in = std::move(place);
  }
  std::erase_if(growth_traced_, [&](const auto& one) { return !ranks.contains(one.first); });
  if (ranks.empty()) return;  // An agent that follows another has yet to scan.
  const std::lock_guard lock(mutex_);
  std::erase_if(gauges_,
                [&](const Gauge& one) { return one.IsOwn() && !ranks.contains(one.slot); });
}

void GaugeKeeper::ReadFiles(const Ranks& ranks) {
  constexpr size_t kMostDisks = 8;
  std::set<std::string> folders;
  for (const auto& [slot, rank] : ranks) {
    if (!IsAtWork(rank)) continue;
    const pid_t pid = rank.info.pid;
    const std::vector<Descriptor> files = ListDescriptors(pid);
    rlimit most{};
    if (prlimit(pid, RLIMIT_NOFILE, nullptr, &most) != 0) continue;
    Note({.kind = Gauge::kDescriptors, .slot = slot, .limit = static_cast<int64_t>(most.rlim_cur)},
         std::ssize(files));
    // A checkpoint is open for only a moment, and most often lies under the working folder.
    folders.insert(WorkingFolder(pid));
    for (const Descriptor& file : files) {
      if (IsWritten(file)) folders.insert(std::filesystem::path(file.link).parent_path());
    }
  }
  if (folders.empty()) return;
  for (const Gpu& gpu : LastGpusRead()) {
    if (!gpu.ranks.empty() && gpu.memory_bytes > 0)
      Note(
          {.kind = Gauge::kGpuMemory, .name = std::to_string(gpu.index), .limit = gpu.memory_bytes},
          gpu.memory_used_bytes);
  }
  const auto note_space = [&](Gauge::Kind kind, const std::string& folder) {
    struct statvfs space {};
    if (statvfs(folder.c_str(), &space) != 0 || space.f_blocks == 0) return;
    const auto used = static_cast<int64_t>((space.f_blocks - space.f_bfree) * space.f_frsize);
    Note({.kind = kind,
          .name = folder,
          .limit = used + static_cast<int64_t>(space.f_bavail * space.f_frsize)},
         used);
  };
  note_space(Gauge::kSharedMemory, "/dev/shm");
  for (const std::string& folder : folders) {
    struct stat status {};
    if (disks_.size() < kMostDisks && stat(folder.c_str(), &status) == 0)
      disks_.try_emplace(status.st_dev, folder);
  }
  for (const auto& [device, folder] : disks_) note_space(Gauge::kDisk, folder);
}

Gauge& GaugeKeeper::Find(const Gauge& which) {
  const auto found = std::ranges::find_if(gauges_, [&](const Gauge& one) {
    return one.kind == which.kind && one.slot == which.slot && one.name == which.name;
  });
  return found == gauges_.end() ? gauges_.emplace_back(which) : *found;
}

Gauge GaugeKeeper::Note(const Gauge& which, int64_t used) {
  constexpr double kWarningSeconds = 300;
  std::unique_lock lock(mutex_);
  Gauge& gauge = Find(which);
  gauge.limit = which.limit;
  gauge.Add({WallNs() / 1'000'000'000, used});
  const double left = gauge.SecondsLeft().value_or(kWarningSeconds);
  // A rank's memory is in its cgroup's, and PyTorch fills a GPU's by design.
  const bool warns = left < kWarningSeconds && gauge.kind != Gauge::kOwnMemory &&
                     gauge.kind != Gauge::kGpuMemory &&
                     std::ranges::none_of(gauges_, [&](const Gauge& one) {
                       return one.kind == gauge.kind && one.warned;
                     });
  gauge.warned |= warns;
  Gauge now = gauge;
  lock.unlock();
  if (warns) {
    Warn(fmt::format(
        "a rank on {} will run short in about {:.0f} min at this pace: {} is at {} of {}",
        HostName(), std::max(left / 60, 1.0), NameOf(now), DescribeAmount(now, used),
        DescribeAmount(now, now.limit)));
  }
  return now;
}

}  // namespace hangscope
