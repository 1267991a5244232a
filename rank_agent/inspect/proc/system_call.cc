#include "rank_agent/inspect/proc/system_call.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>

#include "rank_agent/inspect/proc/access.h"
#include "rank_agent/inspect/proc/counters.h"
#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/sockets.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

enum Subject { kNone, kDescriptor, kPolled, kPath, kPathAt, kChild };

struct KnownCall {
  int64_t number;
  std::string_view name;
  Subject subject = kNone;
  bool survives_pause = false;
};

#define CALL(name, ...)            \
  KnownCall {                      \
    SYS_##name, #name, __VA_ARGS__ \
  }

// Those in which threads wait.
constexpr KnownCall kCalls[] = {
    CALL(futex, kNone, true),
    CALL(nanosleep, kNone, true),
    CALL(clock_nanosleep, kNone, true),
    CALL(restart_syscall, kNone, true),
    CALL(pselect6, kNone, true),
    CALL(ppoll, kPolled, true),
    CALL(wait4, kChild, true),
    CALL(waitid, kNone, true),
    CALL(rt_sigsuspend, kNone, true),
    CALL(read, kDescriptor),
    CALL(pread64, kDescriptor),
    CALL(readv, kDescriptor),
    CALL(preadv, kDescriptor),
    CALL(write, kDescriptor),
    CALL(pwrite64, kDescriptor),
    CALL(writev, kDescriptor),
    CALL(pwritev, kDescriptor),
    CALL(recvfrom, kDescriptor),
    CALL(recvmsg, kDescriptor),
    CALL(sendto, kDescriptor),
    CALL(sendmsg, kDescriptor),
    CALL(sendfile, kDescriptor),
    CALL(connect, kDescriptor),
    CALL(accept),
    CALL(accept4),
    CALL(fsync, kDescriptor),
    CALL(fdatasync, kDescriptor),
    CALL(flock, kDescriptor),
    CALL(fcntl, kDescriptor),
    CALL(ioctl, kDescriptor),
    CALL(getdents64, kDescriptor),
    CALL(fstat, kDescriptor),
    CALL(close),
    CALL(openat, kPathAt),
    CALL(newfstatat, kPathAt),
    CALL(statx, kPathAt),
    CALL(unlinkat, kPathAt),
    CALL(mkdirat, kPathAt),
    CALL(renameat2, kPathAt),
    CALL(execve, kPath),
    CALL(epoll_pwait),
    CALL(rt_sigtimedwait),
    CALL(semtimedop),
    CALL(io_getevents),
    CALL(io_uring_enter),
    CALL(sched_yield),
    CALL(mmap),
    CALL(munmap),
    CALL(madvise),
    CALL(clone),
    CALL(clone3),
    CALL(exit_group),
#if defined(__x86_64__)
    CALL(poll, kPolled, true),
    CALL(select, kNone, true),
    CALL(pause, kNone, true),
    CALL(epoll_wait),
    CALL(open, kPath),
    CALL(stat, kPath),
    CALL(lstat, kPath),
    CALL(access, kPath),
    CALL(mkdir, kPath),
    CALL(rename, kPath),
    CALL(unlink, kPath),
    CALL(vfork),
#endif
};

#undef CALL

KnownCall Lookup(int64_t number) {
  const auto* found = std::ranges::find(kCalls, number, &KnownCall::number);
  return found == std::end(kCalls) ? KnownCall{number} : *found;
}

Resource SocketBehind(pid_t pid, const Descriptor& open) {
  const std::string path = ProcPath(pid, fmt::format("fd/{}", open.number));
  char protocol[32] = "";
  getxattr(path.c_str(), "system.sockprotoname", protocol, sizeof(protocol) - 1);
  const bool tcp = std::string_view(protocol).starts_with("TCP");
  for (const TcpSocket& socket : tcp ? ListTcpSockets() : std::vector<TcpSocket>()) {
    if (socket.inode == open.socket) return ResourceOf(socket);
  }
  return {Resource::kSocket, "", open.socket};
}

Resource BehindDescriptor(pid_t pid, int32_t fd) {
  const Descriptor open = ReadDescriptor(pid, fd);
  if (open.pipe != 0) return {Resource::kPipe, "", open.pipe};
  if (open.socket != 0) return SocketBehind(pid, open);
  return {open.link.empty() ? Resource::kNone : Resource::kFile, open.link};
}

bool CanWriteTo(pid_t pid, uint64_t pipe) {
  return std::ranges::any_of(ListDescriptors(pid), [&](const Descriptor& open) {
    return open.pipe == pipe && open.writes;
  });
}

}  // namespace

Resource ResourceOf(const TcpSocket& socket) {
  return {.kind = Resource::kSocket,
          .name = Endpoint(socket.peer_host, socket.peer_port),
          .inode = socket.inode,
          .port = socket.port,
          .shared = !socket.peer_host.starts_with("127.") && socket.peer_host != "::1"};
}

std::optional<SystemCall> SystemCall::Of(pid_t pid, pid_t thread) {
  return Parse(ReadSyscallLine(pid, thread));
}

// "running", or "-1 sp pc", or the number, six arguments, sp and pc.
std::optional<SystemCall> SystemCall::Parse(std::string_view line) {
  const auto fields = Split(Trim(line), ' ');
  if (fields.size() < 3) return std::nullopt;
  SystemCall call{.number = ParseInteger(fields[0]).value_or(-1),
                  .sp = LeadingNumber(fields.end()[-2], 16),
                  .pc = LeadingNumber(fields.back(), 16)};
  for (size_t i = 0; i + 3 < fields.size() && i < call.arguments.size(); ++i)
    call.arguments[i] = LeadingNumber(fields[i + 1], 16);
  return call;
}

std::string SystemCall::Name() const {
  const std::string_view name = Lookup(number).name;
  // With no descriptors it is only a sleep, as Python 3.10's is.
  if (name.find("select") != name.npos && arguments[0] == 0) return "nanosleep";
  return number < 0 || !name.empty() ? std::string(name) : fmt::format("system call {}", number);
}

Resource SystemCall::Target(const ProcessView& process) const {
  const auto first = static_cast<int32_t>(arguments[0]);
  try {
    switch (Lookup(number).subject) {
      case kDescriptor: {
        Resource target = BehindDescriptor(process.pid, first);
        if (number == SYS_read && target.kind == Resource::kPipe &&
            CanWriteTo(process.pid, target.inode))
          target.pid = process.pid;
        if (number == SYS_flock ||
            (number == SYS_fcntl && (arguments[1] == F_SETLKW || arguments[1] == F_OFD_SETLKW)))
          target.kind = Resource::kFileLock;
        return target;
      }
      case kPolled:  // Python waits on a socket that has a timeout by polling it alone.
        return arguments[1] != 1
                   ? Resource()
                   : BehindDescriptor(process.pid, process.memory.Object<int32_t>(arguments[0]));
      case kPath:
        return {Resource::kFile, process.memory.CString(arguments[0])};
      case kPathAt:
        return {Resource::kFile, process.memory.CString(arguments[1])};
      case kChild:
        return first > 0 ? Resource{.kind = Resource::kChild, .pid = first} : Resource();
      case kNone:
        break;
    }
  } catch (const TornRead&) {
  }
  // pthread_join waits, on a futex that is not private, while a word holds the thread's id.
  const auto word = static_cast<pid_t>(arguments[2]);
  if (number == SYS_futex && (arguments[1] & FUTEX_PRIVATE_FLAG) == 0 && word > 0 &&
      ReadStat(process.pid, word))
    return {.kind = Resource::kThread, .pid = word};
  return {};
}

std::optional<double> SystemCall::Timer(const ProcessView& process) const try {
  // A timeval begins as a timespec does, and the fraction does not matter.
  const auto seconds_at = [&](size_t argument, std::optional<clockid_t> since = {}) {
    timespec now{};
    if (since) clock_gettime(*since, &now);
    return arguments[argument] == 0
               ? std::nullopt
               : std::optional(static_cast<double>(
                     process.memory.Object<int64_t>(arguments[argument]) - now.tv_sec + 1));
  };
  const auto milliseconds_in = [&](size_t argument) {
    const auto count = static_cast<int32_t>(arguments[argument]);
    return count < 0 ? std::nullopt : std::optional(count / 1e3);
  };
  const std::string_view name = Lookup(number).name;
  if (name == "restart_syscall") return 0;  // Only a call with a timeout is resumed so.
  if (name == "nanosleep") return seconds_at(0);
  if (name == "clock_nanosleep" && (arguments[1] & TIMER_ABSTIME) != 0)
    return seconds_at(2, static_cast<clockid_t>(arguments[0]));
  if (name == "clock_nanosleep" || name == "ppoll") return seconds_at(2);
  if (name == "select" || name == "pselect6") return seconds_at(4);
  if (name == "poll") return milliseconds_in(2);
  if (name != "futex") return std::nullopt;
  if ((arguments[1] & FUTEX_CMD_MASK & 0xff) == FUTEX_WAIT) return seconds_at(3);
  return seconds_at(3,
                    (arguments[1] & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC);
} catch (const TornRead&) {
  return 0;
}

pid_t SystemCall::MutexOwner(const ProcessView& process) const {
  // glibc waits while the lock word is 2, for "contended", and keeps the owner two words on.
  constexpr uint32_t kContended = 2;
  const uint64_t operation = arguments[1] & FUTEX_CMD_MASK & 0xff;
  if (number != SYS_futex || operation != FUTEX_WAIT ||
      static_cast<uint32_t>(arguments[2]) != kContended)
    return 0;
  try {
    return process.memory.Object<int32_t>(arguments[0] + 8);
  } catch (const TornRead&) {
    return 0;
  }
}

bool SystemCall::SurvivesPause() const {
  return Lookup(number).survives_pause;
}

Registers SystemCall::KnownRegisters() const {
  Registers registers{pc};
  registers.values[kStackPointer] = sp;
  return registers;
}

}  // namespace hangscope
