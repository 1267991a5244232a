// What /proc says about a process. Each call gives nothing if the process is gone.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace hangscope {

struct ProcessStat {
  static std::optional<ProcessStat> Parse(const std::string& line);

  std::string name;
  char state = '?';
  pid_t parent = 0;
  uint64_t start_ticks = 0;
  int64_t threads = 0;
  int64_t cpu_ns = 0;
  int64_t kernel_cpu_ns = 0;  // of that
  int64_t reaped_cpu_ns = 0;  // of children that it has waited for
  int64_t page_faults = 0;
  int64_t memory_bytes = 0;
  bool forked_without_exec = false;
  std::optional<int> wait_status;  // from when it begins to exit until it is reaped
  // Where its environment lies, which moves when it execs.
  std::pair<uint64_t, uint64_t> environment_span;

  int64_t AgeNs() const;
  bool Stopped() const { return state == 'T' || state == 't'; }
  // A main thread that ends before the others is a zombie too.
  bool Dead() const { return (state == 'Z' || state == 'X') && threads <= 1; }
};

struct Descriptor {
  int64_t number = 0;
  std::string link;   // a path, or such as "pipe:[17]"; empty if it is not open
  uint64_t pipe = 0;  // these two are inodes, and 0 for anything else
  uint64_t socket = 0;
  bool reads = false;  // these two are not known of a socket
  bool writes = false;
};

using Environment = std::map<std::string, std::string, std::less<>>;

// With a `thread`, these describe that thread alone.
std::optional<ProcessStat> ReadStat(pid_t pid, pid_t thread = 0);
// A read also fails when we or the host have run out of descriptors or memory, so only this says
// that a process is no more. `stat` is what was just read of it.
bool HasExited(pid_t pid, const std::optional<ProcessStat>& stat);
std::string KernelName(pid_t pid, pid_t thread = 0);
// Bytes read and written, whether or not they reached a disk.
int64_t ReadIoBytes(pid_t pid, pid_t thread = 0);

// For how long it has been ready to run without a core; 0 where the kernel does not count that.
int64_t ReadStarvedNs(pid_t pid, pid_t thread);
// How often it has given up its core to wait.
int64_t ReadSleeps(pid_t pid, pid_t thread);
// `set` is a line of its status file, such as "SigCgt".
bool HasAnySignal(pid_t pid, std::string_view set, std::initializer_list<int> signals);

// The entries of a folder in /proc whose names are numbers, each with its inode.
std::vector<std::pair<int, ino_t>> ListNumbered(const std::string& folder);
std::vector<pid_t> AllProcesses();
std::vector<pid_t> ListThreads(pid_t pid);
// These touch none of the files, whose server may hang.
Descriptor ReadDescriptor(pid_t pid, int64_t number);
std::vector<Descriptor> ListDescriptors(pid_t pid);
// The inodes of those that are open.
std::set<uint64_t> SocketsOf(const std::vector<pid_t>& processes);
// Its real user.
uid_t UserOf(pid_t pid);
// One line of its status file, such as "NSpid", without the name.
std::string ReadStatusField(pid_t pid, pid_t thread, std::string_view name);

// These two read the process's memory, and block for as long as it holds its own memory lock.
Environment ReadEnvironment(pid_t pid);
std::vector<std::string> ReadCommandLine(pid_t pid);

std::string ExecutablePath(pid_t pid);
std::string WorkingFolder(pid_t pid);
std::string ProcPath(pid_t pid, std::string_view entry);
// One of its short files, or of a thread's.
std::string ReadEntry(pid_t pid, pid_t thread, std::string_view entry);

}  // namespace hangscope
