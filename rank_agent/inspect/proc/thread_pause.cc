#include "rank_agent/inspect/proc/thread_pause.h"

#include <elf.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/system_call.h"
#include "schemas/base/clock.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestWait = 200ms;
constexpr int kLongestHoldMs = 50;

// What a thread has done so far, in its own code and otherwise.
struct Doings {
  Doings(pid_t pid, pid_t thread) {
    const ProcessStat stat = ReadStat(pid, thread).value_or(ProcessStat{});
    user_cpu_ns = stat.cpu_ns - stat.kernel_cpu_ns;
    in_kernel = {stat.kernel_cpu_ns, ReadIoBytes(pid, thread), ReadSleeps(pid, thread)};
  }

  int64_t user_cpu_ns;
  std::array<int64_t, 3> in_kernel;
};

// A pause ends a write that has to wait for room, with part of its data written. A thread in one
// shows as running whenever it copies, or has been woken and has no core yet.
bool Computes(pid_t pid, pid_t thread) {
  const Doings before(pid, thread);
  for (const Instant deadline = Clock::now() + kLongestWait; Clock::now() < deadline;) {
    std::this_thread::sleep_for(1ms);
    const Doings now(pid, thread);
    if (now.in_kernel != before.in_kernel) return false;
    if (now.user_cpu_ns != before.user_cpu_ns) return true;
  }
  return false;
}

// Leaves the stop unreaped, so that a signal that caused it is still delivered if we die.
std::optional<siginfo_t> WaitForStop(pid_t thread) {
  const Instant deadline = Clock::now() + kLongestWait;
  for (Duration nap = 10us; Clock::now() < deadline; nap = std::min<Duration>(2 * nap, 250us)) {
    siginfo_t stop{};
    if (waitid(P_PID, thread, &stop, WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) != 0)
      break;
    if (stop.si_pid == thread) return stop;
    std::this_thread::sleep_for(nap);
  }
  return std::nullopt;
}

#if defined(__x86_64__)

Registers Convert(const user_regs_struct& raw) {
  return {raw.rip,
          {raw.rax, raw.rdx, raw.rcx, raw.rbx, raw.rsi, raw.rdi, raw.rbp, raw.rsp, raw.r8, raw.r9,
           raw.r10, raw.r11, raw.r12, raw.r13, raw.r14, raw.r15, raw.rip}};
}

// A thread that was running may have just entered one of the calls that the kernel does not restart
// after a stop. This has it restarted after all, unless a real signal's handler runs first.
void UndoInterruption(pid_t thread, user_regs_struct raw) {
  constexpr int64_t kRestartUnlessHandled = 514;  // the kernel's ERESTARTNOHAND
  constexpr int64_t kEpollPwait2 = 441;
  constexpr int64_t kRepeatable[] = {
      SYS_epoll_wait, SYS_epoll_pwait, kEpollPwait2,     SYS_read,           SYS_readv,
      SYS_recvfrom,   SYS_recvmsg,     SYS_recvmmsg,     SYS_accept,         SYS_accept4,
      SYS_write,      SYS_writev,      SYS_sendto,       SYS_sendmsg,        SYS_sendmmsg,
      SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_rt_sigtimedwait};
  if (static_cast<int64_t>(raw.rax) != -EINTR ||
      std::ranges::count(kRepeatable, static_cast<int64_t>(raw.orig_rax)) == 0)
    return;
  raw.rax = -kRestartUnlessHandled;
  ptrace(PTRACE_SETREGS, thread, nullptr, &raw);
}

#else

Registers Convert(const user_regs_struct& raw) {
  Registers registers{raw.pc};
  std::ranges::copy(raw.regs, registers.values.begin());
  registers.values[kStackPointer] = raw.sp;
  return registers;
}

// The result has replaced the call's first argument, so it cannot be made again.
void UndoInterruption(pid_t, const user_regs_struct&) {}

#endif

}  // namespace

void HoldThread(pid_t pid, pid_t thread, const UniqueFd& socket) {
  const bool computes = !SystemCall::Of(pid, thread) && Computes(pid, thread);
  const bool stopped = ReadStat(pid, thread).value_or(ProcessStat{}).Stopped();
  const auto harmless = [&] {
    const auto call = SystemCall::Of(pid, thread);
    return stopped || (call ? call->SurvivesPause() : computes);
  };
  // Checked again last, to leave it the least time to enter another call.
  if (!harmless() || ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0 || !harmless()) return;
  ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  const auto stop = WaitForStop(thread);
  if (!stop) return;
  const bool ours = stop->si_status >> 8 == PTRACE_EVENT_STOP;
  user_regs_struct raw{};
  iovec buffer{&raw, sizeof(raw)};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &buffer) == 0 &&
      buffer.iov_len == sizeof(raw)) {
    if (ours) UndoInterruption(thread, raw);
    const Registers registers = Convert(raw);
    send(socket.Get(), &registers, sizeof(registers), MSG_NOSIGNAL | MSG_DONTWAIT);
    pollfd closed{socket.Get(), POLLIN, 0};
    poll(&closed, 1, kLongestHoldMs);
  }
  // Any other stop is for a signal that was on its way to the thread.
  ptrace(PTRACE_DETACH, thread, nullptr, static_cast<intptr_t>(ours ? 0 : stop->si_status));
}

}  // namespace hangscope
