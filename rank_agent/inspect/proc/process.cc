#include "rank_agent/inspect/proc/process.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <memory>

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

std::string ReadLink(const std::string& path) {
  std::error_code gone;
  return std::filesystem::read_symlink(path, gone);
}

std::vector<pid_t> ListIds(const std::string& folder) {
  std::vector<pid_t> ids;
  for (const auto& [id, inode] : ListNumbered(folder)) ids.push_back(id);
  return ids;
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

bool HasExited(pid_t pid, const std::optional<ProcessStat>& stat) {
  if (stat) return stat->Dead();
  return access(ProcPath(pid, "").c_str(), F_OK) != 0 && errno != ENOMEM;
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

std::vector<std::pair<int, ino_t>> ListNumbered(const std::string& folder) {
  std::vector<std::pair<int, ino_t>> listed;
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(folder.c_str()), closedir);
  while (const dirent* entry = entries ? readdir(entries.get()) : nullptr) {
    if (const auto number = ParseInteger(entry->d_name)) listed.emplace_back(*number, entry->d_ino);
  }
  return listed;
}

std::vector<pid_t> AllProcesses() {
  return ListIds("/proc");
}

std::vector<pid_t> ListThreads(pid_t pid) {
  return ListIds(ProcPath(pid, "task"));
}

Descriptor ReadDescriptor(pid_t pid, int64_t number) {
  const std::string path = ProcPath(pid, fmt::format("fd/{}", number));
  const std::string link = ReadLink(path);
  const auto inode = [&](std::string_view kind) {
    return link.starts_with(kind) ? LeadingNumber(std::string_view(link).substr(kind.size())) : 0;
  };
  // The mode of the link says how it was opened. Sockets, which are many, are spared the call.
  struct stat status {};
  if (inode("socket:[") == 0) lstat(path.c_str(), &status);
  return {number,
          link,
          inode("pipe:["),
          inode("socket:["),
          (status.st_mode & S_IRUSR) != 0,
          (status.st_mode & S_IWUSR) != 0};
}

std::vector<Descriptor> ListDescriptors(pid_t pid) {
  std::vector<Descriptor> open;
  for (const int number : ListIds(ProcPath(pid, "fd"))) open.push_back(ReadDescriptor(pid, number));
  return open;
}

std::set<uint64_t> SocketsOf(const std::vector<pid_t>& processes) {
  std::set<uint64_t> inodes;
  for (const pid_t pid : processes) {
    for (const Descriptor& open : ListDescriptors(pid)) {
      if (open.socket != 0) inodes.insert(open.socket);
    }
  }
  return inodes;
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
  return ReadLink(ProcPath(pid, "exe"));
}

std::string WorkingFolder(pid_t pid) {
  return ReadLink(ProcPath(pid, "cwd"));
}

}  // namespace hangscope
