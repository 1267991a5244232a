#include "rank_agent/inspect/proc/access.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

#include "rank_agent/inspect/proc/thread_pause.h"
#include "rank_agent/ipc/unix_socket.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// It comes with a socket for the reply, which is closed without one on any failure.
struct Errand {
  enum Kind : int32_t { kOpenMemory, kReadSyscall, kPause } kind;
  pid_t pid;
  pid_t thread;
};

constexpr int kPatienceMs = 1000;

std::atomic<int> ancestor = -1;

// Each refusal goes to the kernel's log, so we do not try a refused process again.
class Refusals {
 public:
  bool Contains(pid_t pid) {
    const std::lock_guard lock(mutex_);
    return pids_.contains(pid);
  }
  void Add(pid_t pid) {
    constexpr size_t kMost = 4096;
    const std::lock_guard lock(mutex_);
    if (pids_.size() == kMost) pids_.clear();
    pids_.insert(pid);
  }

 private:
  std::mutex mutex_;
  std::set<pid_t> pids_;
} refusals;

UniqueFd OpenDirectly(pid_t pid) {
  return UniqueFd(open(ProcPath(pid, "mem").c_str(), O_RDONLY | O_CLOEXEC));
}

void RunErrand(const Errand& errand, const UniqueFd& reply) {
  if (errand.kind == Errand::kPause) return HoldThread(errand.pid, errand.thread, reply);
  if (errand.kind == Errand::kReadSyscall) {
    const std::string line = ReadEntry(errand.pid, errand.thread, "syscall");
    send(reply.Get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  } else if (const UniqueFd memory = OpenDirectly(errand.pid)) {
    probe::Parcel<char>::Send(reply.Get(), 0, memory.Get());
  }
}

// On a thread of its own, since /proc can block and a pause must end with its thread.
void StartErrand(const Errand& errand, UniqueFd reply) {
  constexpr int kMostAtOnce = 256;
  static std::atomic<int> under_way = 0;
  try {
    if (++under_way > kMostAtOnce) throw Error("too many");
    std::thread([errand, reply = std::move(reply)] {
      try {
        RunErrand(errand, reply);
      } catch (const std::bad_alloc&) {
      }
      --under_way;
    }).detach();
  } catch (const std::exception&) {
    --under_way;
  }
}

// Returns the socket once its reply has come, or nothing.
UniqueFd Dispatch(const Errand& errand) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return {};
  UniqueFd ours(ends[0]);
  if (UniqueFd theirs(ends[1]); refusals.Contains(errand.pid)) {
    probe::Parcel<Errand>::Send(ancestor, errand, theirs.Get());
  } else {
    StartErrand(errand, std::move(theirs));
  }
  pollfd reply{ours.Get(), POLLIN, 0};
  return poll(&reply, 1, kPatienceMs) > 0 ? std::move(ours) : UniqueFd();
}

std::string Remedy(pid_t pid) {
  const uid_t user = UserOf(pid);
  const std::string scope(Trim(ReadFile("/proc/sys/kernel/yama/ptrace_scope", 16).value_or("0")));
  if (scope == "3")
    return "kernel.yama.ptrace_scope is 3, which forbids it until a reboot with a lower value";
  if (geteuid() == 0)
    return "root lacks CAP_SYS_PTRACE here: start the container with --cap-add SYS_PTRACE";
  // sudo has a PATH of its own.
  const std::string as_root = fmt::format(
      "run `sudo {} attach`",
      std::filesystem::path(ExecutablePath(getpid())).replace_filename("hangscope").string());
  if (user != geteuid())
    return fmt::format("it belongs to user {}: be that user, or {}", user, as_root);
  // The kernel hands an undumpable process's files to root.
  struct stat memory {};
  if (stat(ProcPath(pid, "mem").c_str(), &memory) == 0 && memory.st_uid != geteuid())
    return "it has gained privileges or made itself undumpable: " + as_root;
  if (scope == "0") return "a security policy or a container forbids it: " + as_root;
  return fmt::format(
      "kernel.yama.ptrace_scope is {}: {}, or `sudo sysctl kernel.yama.ptrace_scope=0`", scope,
      as_root);
}

}  // namespace

UniqueFd OpenMemory(pid_t pid) {
  if (!refusals.Contains(pid)) {
    if (UniqueFd memory = OpenDirectly(pid)) return memory;
    if (errno == ENOENT || errno == ESRCH) throw Error("the process has exited");
    if (errno != EACCES && errno != EPERM)
      throw Error("its memory cannot be opened ({})", ErrnoText());
    if (ancestor >= 0) refusals.Add(pid);
  }
  if (ancestor >= 0) {
    char ignored = 0;
    UniqueFd memory(probe::Parcel<char>::Receive(Dispatch({Errand::kOpenMemory, pid}).Get(),
                                                 ignored, MSG_DONTWAIT));
    if (memory) return memory;
  }
  if (HasExited(pid, ReadStat(pid))) throw Error("the process has exited");
  throw Error("its memory may not be read, since {}", Remedy(pid));
}

std::string ReadSyscallLine(pid_t pid, pid_t thread) {
  if (!refusals.Contains(pid)) return ReadEntry(pid, thread, "syscall");
  char line[256];
  const ssize_t size =
      recv(Dispatch({Errand::kReadSyscall, pid, thread}).Get(), line, sizeof(line), MSG_DONTWAIT);
  return {line, static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::optional<PausedThread> PausedThread::Try(pid_t pid, pid_t thread) {
  PausedThread paused;
  paused.holder_ = Dispatch({Errand::kPause, pid, thread});
  if (recv(paused.holder_.Get(), &paused.registers_, sizeof(Registers), MSG_DONTWAIT) !=
      sizeof(Registers))
    return std::nullopt;
  return paused;
}

PausedThread::~PausedThread() {
  pollfd released{holder_.Get(), POLLIN, 0};
  if (shutdown(holder_.Get(), SHUT_WR) == 0) poll(&released, 1, kPatienceMs);
}

bool PausedByUs(pid_t pid, const ProcessStat& stat) {
  if (stat.state != 't') return false;
  // A tracer that has already gone was no debugger.
  const auto tracer =
      static_cast<pid_t>(ParseInteger(ReadStatusField(pid, 0, "TracerPid")).value_or(0));
  return tracer == 0 || !ReadStat(tracer) || ReadStat(getpid(), tracer) ||
         ReadStat(getppid(), tracer);
}

bool PausedThread::StillPaused() const {
  pollfd closed{holder_.Get(), POLLIN, 0};
  return poll(&closed, 1, 0) == 0;
}

void AskAncestorThrough(int socket) {
  ancestor = socket;
}

void ServeAsAncestor(int socket) {
  Errand errand{};
  UniqueFd reply(probe::Parcel<Errand>::Receive(socket, errand, MSG_DONTWAIT));
  if (reply) StartErrand(errand, std::move(reply));
}

}  // namespace hangscope
