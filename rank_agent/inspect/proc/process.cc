#include "rank_agent/inspect/proc/process.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "rank_agent/inspect/proc/counters.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::vector<std::string> ReadStrings(pid_t pid, std::string_view entry) {
  constexpr size_t kMaxBytes = 4 << 20;
  const std::string content = ReadFile(ProcPath(pid, entry), kMaxBytes).value_or("");
  std::vector<std::string> strings;
  for (const std::string_view item : Split(content, '\0')) {
    if (!item.empty()) strings.emplace_back(item);
  }
  return strings;
}

}  // namespace

std::string ReadEntry(pid_t pid, pid_t thread, std::string_view entry) {
  const std::string path =
      thread == 0 ? std::string(entry) : fmt::format("task/{}/{}", thread, entry);
  return ReadFile(ProcPath(pid, path), 16 << 10).value_or("");
}

std::string ProcPath(pid_t pid, std::string_view entry) {
  return fmt::format("/proc/{}/{}", pid, entry);
}

std::optional<ProcessStat> ProcessStat::Parse(const std::string& line) {
  constexpr int64_t kExitingFlag = 0x4;
  constexpr int64_t kForkNoExecFlag = 0x40;
  // The name may itself hold spaces and parentheses.
  const size_t open = line.find('(');
  const size_t close = line.rfind(") ");
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  const std::vector<int64_t> fields = NumbersIn(std::string_view(line).substr(close + 2), 50);
  // Numbered as in proc(5).
  const auto field = [&](size_t number) { return fields[number - 3]; };
  return ProcessStat{
      .name = line.substr(open + 1, close - open - 1),
      .state = line[close + 2],
      .parent = static_cast<pid_t>(field(4)),
      .start_ticks = static_cast<uint64_t>(field(22)),
      .threads = field(20),
      .cpu_ns = NsOfTicks(field(14) + field(15)),
      .kernel_cpu_ns = NsOfTicks(field(15)),
      .reaped_cpu_ns = NsOfTicks(field(16) + field(17)),
      .page_faults = field(10) + field(12),
      .memory_bytes = field(24) * getpagesize(),
      .forked_without_exec = (field(9) & kForkNoExecFlag) != 0,
      .wait_status = (field(9) & kExitingFlag) != 0 ? std::optional<int>(field(52)) : std::nullopt,
      .environment_span = {field(50), field(51)}};
}

int64_t ProcessStat::AgeNs() const {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec - NsOfTicks(static_cast<int64_t>(start_ticks));
}

std::optional<ProcessStat> ReadStat(pid_t pid, pid_t thread) {
  return ProcessStat::Parse(ReadEntry(pid, thread, "stat"));
}

std::string KernelName(pid_t pid, pid_t thread) {
  return ReadStat(pid, thread).value_or(ProcessStat{"unnamed"}).name;
}

int64_t ReadIoBytes(pid_t pid, pid_t thread) {
  const std::string counters = ReadEntry(pid, thread, "io");
  return CounterIn(counters, "rchar") + CounterIn(counters, "wchar");
}

int64_t ReadStarvedNs(pid_t pid, pid_t thread) {
  return NumbersIn(ReadEntry(pid, thread, "schedstat"), 2)[1];
}

int64_t ReadSleeps(pid_t pid, pid_t thread) {
  return CounterIn(ReadEntry(pid, thread, "status"), "voluntary_ctxt_switches");
}

bool HasAnySignal(pid_t pid, std::string_view set, std::initializer_list<int> signals) {
  const uint64_t bits = LeadingNumber(ReadStatusField(pid, 0, set), 16);
  return std::ranges::any_of(signals, [&](int signal) { return (bits >> (signal - 1) & 1) != 0; });
}

std::vector<pid_t> ListThreads(pid_t pid) {
  std::vector<pid_t> threads;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(ProcPath(pid, "task"), gone), end;
       !gone && entry != end; entry.increment(gone)) {
    threads.push_back(
        static_cast<pid_t>(ParseInteger(entry->path().filename().native()).value_or(0)));
  }
  return threads;
}

std::vector<Descriptor> ListDescriptors(pid_t pid) {
  namespace fs = std::filesystem;
  std::vector<Descriptor> open;
  std::error_code gone;
  for (fs::directory_iterator entry(ProcPath(pid, "fd"), gone); entry != end(entry);
       entry.increment(gone)) {
    Descriptor& one = open.emplace_back(
        Descriptor{static_cast<int>(ParseInteger(entry->path().filename().native()).value_or(-1)),
                   fs::read_symlink(*entry, gone)});
    if (!one.link.starts_with("pipe:")) continue;
    // The mode of the link says how it was opened.
    const fs::perms mode = entry->symlink_status(gone).permissions();
    one.reads = (mode & fs::perms::owner_read) != fs::perms::none;
    one.writes = (mode & fs::perms::owner_write) != fs::perms::none;
  }
  return open;
}

std::string ReadStatusField(pid_t pid, pid_t thread, std::string_view name) {
  return std::string(FieldIn(ReadEntry(pid, thread, "status"), name));
}

uid_t UserOf(pid_t pid) {
  const std::string users = ReadStatusField(pid, 0, "Uid");
  return ParseInteger(Split(users, '\t').front()).value_or(-1);
}

Environment ReadEnvironment(pid_t pid) {
  Environment environment;
  for (const std::string& entry : ReadStrings(pid, "environ")) {
    const size_t equals = entry.find('=');
    if (equals != std::string::npos) {
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
  }
  return environment;
}

std::vector<std::string> ReadCommandLine(pid_t pid) {
  return ReadStrings(pid, "cmdline");
}

std::string ExecutablePath(pid_t pid) {
  std::error_code gone;
  return std::filesystem::read_symlink(ProcPath(pid, "exe"), gone);
}

}  // namespace hangscope
