#include "rank_agent/agent/gauges/memory_use.h"

#include <filesystem>
#include <thread>
#include <utility>

#include "rank_agent/inspect/proc/counters.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/process_stacks.h"
#include "schemas/base/clock.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::string ReadShort(const std::string& path) {
  return ReadFile(path, 1 << 14).value_or("");
}

}  // namespace

// Each line is "id:controllers:path", with no controllers for the unified hierarchy.
std::vector<MemoryCgroup> MemoryCgroupsIn(std::string_view listing) {
  std::vector<MemoryCgroup> groups;
  for (const std::string_view line : Split(listing, '\n')) {
    const bool unified = line.starts_with("0::");
    const size_t path = line.find('/');
    if ((!unified && line.find(":memory:") == line.npos) || path == line.npos) continue;
    // A container sees only the lowest of these folders, and at the top.
    for (std::filesystem::path group = line.substr(path);; group = group.parent_path()) {
      groups.push_back({group, unified});
      if (!group.has_relative_path()) break;
    }
  }
  return groups;
}

MemoryUse ReadMemoryAround(pid_t pid) {
  const std::string host = ReadShort("/proc/meminfo");
  const int64_t total = CounterIn(host, "MemTotal") << 10;
  MemoryUse use{"", total - (CounterIn(host, "MemAvailable") << 10), total};
  for (const auto& [name, unified] : MemoryCgroupsIn(ReadEntry(pid, 0, "cgroup"))) {
    const std::string folder = (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory") + name;
    const int64_t limit =
        NumbersIn(ReadShort(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes")), 1)[0];
    if (limit <= 0 || limit >= use.limit) continue;
    const std::string parts = ReadShort(folder + "/memory.stat");
    use = {name,
           CounterIn(parts, unified ? "anon" : "total_rss") +
               CounterIn(parts, unified ? "shmem" : "total_shmem"),
           limit};
  }
  return use;
}

Stack FindGrowth(pid_t pid) try {
  using namespace std::chrono_literals;
  constexpr size_t kMostFrames = 32;
  const auto faults = [&] { return ReadStat(pid, pid).value_or(ProcessStat()).page_faults; };
  ProcessStacks stacks(pid);
  const ProcessStacks::Thread main = stacks.MainThread();
  const Instant end = Clock::now() + 150ms;
  for (int64_t before = faults(); Clock::now() < end; std::this_thread::sleep_for(300us)) {
    const int64_t now = faults();
    if (std::exchange(before, now) == now) continue;
    Stack frames = stacks.ReadFrames(main, false, IfRunning::kGiveUp);
    frames.resize(std::min(frames.size(), kMostFrames));
    if (faults() > now) return frames;
  }
  return {};
} catch (const Error&) {
  return {};
}

}  // namespace hangscope
