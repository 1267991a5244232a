#include "rank_agent/agent/gauges/memory_use.h"

#include <filesystem>
#include <thread>
#include <utility>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/process_stacks.h"
#include "schemas/base/clock.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::string ReadShort(const std::string& path) {
  return "\n" + ReadFile(path, 1 << 14).value_or("");
}

int64_t NumberAfter(const std::string& text, const std::string& name) {
  const size_t at = text.find("\n" + name);
  return at == text.npos ? 0 : std::strtoll(&text[at + 1 + name.size()], nullptr, 10);
}

}  // namespace

MemoryUse ReadMemoryAround(pid_t pid) {
  const std::string host = ReadShort("/proc/meminfo");
  const int64_t total = NumberAfter(host, "MemTotal:") << 10;
  MemoryUse use{"", total - (NumberAfter(host, "MemAvailable:") << 10), total};
  const std::string groups = ReadEntry(pid, 0, "cgroup");
  for (const std::string_view line : Split(groups, '\n')) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == line.npos) continue;
    // A container sees only the lowest of these folders, and at the top.
    for (std::filesystem::path group = line.substr(line.find('/'));; group = group.parent_path()) {
      const std::string folder =
          (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory") + group.string();
      const int64_t limit =
          NumberAfter(ReadShort(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes")), "");
      if (limit > 0 && limit < use.limit) {
        const std::string parts = ReadShort(folder + "/memory.stat");
        use = {group,
               NumberAfter(parts, unified ? "anon " : "total_rss ") +
                   NumberAfter(parts, unified ? "shmem " : "total_shmem "),
               limit};
      }
      if (!group.has_relative_path()) break;
    }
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
