#include "rank_agent/inspect/proc/process.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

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

std::optional<ProcessStat> ReadStat(pid_t pid, pid_t thread) {
  constexpr int64_t kExitingFlag = 0x4;
  constexpr int64_t kForkNoExecFlag = 0x40;
  const std::string line = ReadEntry(pid, thread, "stat");
  // The name may itself hold spaces and parentheses.
  const size_t open = line.find('(');
  const size_t close = line.rfind(") ");
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  const auto fields = Split(Trim(std::string_view(line).substr(close + 2)), ' ');
  // Numbered as in proc(5).
  const auto field = [&](size_t number) {
    return number - 3 < fields.size() ? ParseInteger(fields[number - 3]).value_or(0) : 0;
  };
  static const int64_t tick_ns = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  return ProcessStat{
      .name = line.substr(open + 1, close - open - 1),
      .state = line[close + 2],
      .parent = static_cast<pid_t>(field(4)),
      .start_ticks = static_cast<uint64_t>(field(22)),
      .start_ns = field(22) * tick_ns,
      .threads = field(20),
      .cpu_ns = (field(14) + field(15)) * tick_ns,
      .reaped_cpu_ns = (field(16) + field(17)) * tick_ns,
      .page_faults = field(10) + field(12),
      .memory_bytes = field(24) * getpagesize(),
      .forked_without_exec = (field(9) & kForkNoExecFlag) != 0,
      .wait_status = (field(9) & kExitingFlag) != 0 ? std::optional<int>(field(52)) : std::nullopt,
      .environment_span = {field(50), field(51)}};
}

int64_t ReadIoBytes(pid_t pid, pid_t thread) {
  const std::string counters = ReadEntry(pid, thread, "io");
  int64_t bytes = 0;
  for (const std::string_view line : Split(counters, '\n')) {
    if (line.starts_with("rchar:") || line.starts_with("wchar:")) {
      bytes += ParseInteger(Trim(line.substr(line.find(':') + 1))).value_or(0);
    }
  }
  return bytes;
}

int64_t ReadStarvedNs(pid_t pid, pid_t thread) {
  const std::string times = ReadEntry(pid, thread, "schedstat");
  const auto fields = Split(times, ' ');
  return fields.size() < 2 ? 0 : ParseInteger(fields[1]).value_or(0);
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
  const std::string status = ReadEntry(pid, thread, "status");
  const size_t at = status.find(fmt::format("\n{}:", name));
  if (at == std::string::npos) return "";
  const std::string_view rest = std::string_view(status).substr(at + name.size() + 2);
  return std::string(Trim(rest.substr(0, rest.find('\n'))));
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
