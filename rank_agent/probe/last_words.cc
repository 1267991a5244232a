#include "rank_agent/probe/last_words.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace hangscope::probe {
namespace {

constexpr int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

void (*announcer)(std::string_view) = nullptr;
struct sigaction earlier_actions[NSIG];

// It prints the stacks and then dies. Any other handler may be one that recovers, as a JVM's does.
bool IsPythonsFaultHandler(const struct sigaction& action) {
  Dl_info handler{};
  Dl_info python{};
  return (action.sa_flags & SA_NODEFER) != 0 &&
         dladdr(reinterpret_cast<void*>(action.sa_handler), &handler) != 0 &&
         dladdr(dlsym(RTLD_DEFAULT, "Py_IsInitialized"), &python) != 0 &&
         handler.dli_fbase == python.dli_fbase;
}

void OnFatalSignal(int signal, siginfo_t* info, void*) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const auto thread = static_cast<pid_t>(syscall(SYS_gettid));
  char note[192];
  char* end = note;
  const auto put = [&](std::string_view key, int64_t value) {
    end += key.copy(end, key.size());
    end = std::to_chars(end, end + 20, value).ptr;
  };
  put(R"({"ending_ns":)", now.tv_sec * 1'000'000'000 + now.tv_nsec);
  put(R"(,"signal":)", signal);
  put(R"(,"thread":)", thread);
  // From here up, the stack stays as it is while the thread is held.
  put(R"(,"pc":)", reinterpret_cast<int64_t>(__builtin_return_address(0)));
  put(R"(,"sp":)", reinterpret_cast<int64_t>(__builtin_dwarf_cfa()));
  end += std::string_view("}\n").copy(end, 2);
  announcer({note, end});

  // It arrives again, with its own details, as this returns to where it first did.
  sigaction(signal, &earlier_actions[signal], nullptr);
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, signal, info) != 0) raise(signal);
}

}  // namespace

void WatchFatalSignals(void (*announce)(std::string_view)) {
  announcer = announce;
  for (const int signal : kFatalSignals) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0 ||
        (action.sa_handler != SIG_DFL && !IsPythonsFaultHandler(action)))
      continue;
    earlier_actions[signal] = action;
    action.sa_sigaction = OnFatalSignal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(signal, &action, nullptr);
  }
}

void UnwatchFatalSignals() {
  for (const int signal : kFatalSignals) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_sigaction == OnFatalSignal)
      sigaction(signal, &earlier_actions[signal], nullptr);
  }
}

}  // namespace hangscope::probe
