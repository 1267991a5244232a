// A rank with no Python, which waits in the way that its argument names. It exits with 3 if a wait
// is ever interrupted, or a write cut short.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <string_view>
#include <thread>

namespace trainer {

std::atomic<int> steps;
std::mutex mutex;

void Require(long result) {
  if (result < 0 && errno == EINTR) _exit(3);
}

// Makes the call itself, as the wrappers of a libc built with frame pointers do.
[[gnu::noinline]] void WaitInOwnFrame(int poller) {
  epoll_event event{};
#if defined(__x86_64__)
  long result = SYS_epoll_wait;
  asm volatile("mov $-1, %%r10; syscall"
               : "+a"(result)
               : "D"(poller), "S"(&event), "d"(1)
               : "rcx", "r10", "r11", "memory");
  if (result == -EINTR) _exit(3);
#else
  Require(epoll_wait(poller, &event, 1, -1));
#endif
}

[[gnu::noinline]] void HoldLock() {
  const std::lock_guard lock(mutex);
  ++steps;
  while (true) pause();
}

[[gnu::noinline]] void WriteToPipe() {
  static char bytes[8 << 20];
  static int ends[2];
  if (pipe(ends) != 0) _exit(2);
  std::thread([] {
    for (static char part[1 << 16]; read(ends[0], part, sizeof(part)) > 0;) {
    }
  }).detach();
  while (write(ends[1], bytes, sizeof(bytes)) == sizeof(bytes)) {
  }
  _exit(3);
}

[[gnu::noinline]] void OnSignal(int) {
  while (true) pause();
}

[[gnu::noinline]] void Wait(std::string_view how) {
  static const int poller = epoll_create1(0);
  epoll_event event{};
  if (how == "epoll_wait") Require(epoll_wait(poller, &event, 1, 100'000));
  if (how == "poll") Require(poll(nullptr, 0, 100'000));
  if (how == "sleep") Require(usleep(100'000'000));
  if (how == "own_frame") WaitInOwnFrame(poller);
  if (how == "recv") {
    int ends[2];
    const timeval timeout{100, 0};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    Require(recv(ends[0], &event, 1, 0));
  }
  // Runs long enough to be paused, and then enters a call that a pause would interrupt.
  if (how == "spin_then_epoll") {
    const auto end =
        std::chrono::steady_clock::now() + std::chrono::microseconds(4000 + ++steps * 97 % 8000);
    while (std::chrono::steady_clock::now() < end) {
    }
    Require(epoll_wait(poller, &event, 1, 1));
  }
  if (how == "long_write") WriteToPipe();
  while (how == "spin") ++steps;
  if (how == "handler") {
    std::signal(SIGUSR1, OnSignal);
    raise(SIGUSR1);
  }
  if (how == "mutex") {
    std::thread([] {
      pthread_setname_np(pthread_self(), "holder");
      HoldLock();
    }).detach();
    while (steps == 0) std::this_thread::yield();
    mutex.lock();  // The line that tests look for.
  }
  // A parent waits for this child as uninterruptibly as for a disk.
  if (how == "disk" && syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0) == 0) pause();
}

template <int Stage>
[[gnu::noinline]] void Train(std::string_view how) {
  while (true) Wait(how);
}

}  // namespace trainer

int main(int, char** argv) {
  std::puts("READY");
  std::fflush(stdout);
  trainer::Train<7>(argv[1]);
}
