#include "rank_agent/probe/last_words.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <exception>
#include <typeinfo>

#include "rank_agent/probe/loaded_function.h"

namespace hangscope::probe {
namespace {

constexpr int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

void (*announcer)(std::string_view) = nullptr;
struct sigaction earlier_actions[NSIG];

// The job's C++ runtime is another copy than ours.
constexpr char kRuntime[] = "libstdc++.so.6";
std::terminate_handler (*set_terminate)(std::terminate_handler) = nullptr;
const std::type_info* (*exception_type)() = nullptr;
std::terminate_handler earlier_terminate = nullptr;
std::string_view uncaught_message;

// Returned in memory, as std::exception_ptr is. Its reference is never given back.
struct HeldException {
  ~HeldException() {}  // NOLINT(modernize-use-equals-default)
  const std::exception* object;
};
HeldException (*current_exception)() = nullptr;

// All of c10's errors begin with their std::exception.
void OnTerminate() {
  const std::string_view type = exception_type() == nullptr ? "" : exception_type()->name();
  if ((type.starts_with("N3c10") && type.ends_with("ErrorE")) || type == "St13runtime_error")
    uncaught_message = std::string_view(current_exception().object->what()).substr(0, 1000);
  earlier_terminate();
}

void WatchUncaughtExceptions() {
  set_terminate =
      Find<std::terminate_handler(std::terminate_handler)>(kRuntime, "_ZSt13set_terminatePFvvE");
  exception_type = Find<const std::type_info*()>(kRuntime, "__cxa_current_exception_type");
  current_exception = Find<HeldException()>(kRuntime, "_ZSt17current_exceptionv");
  if (set_terminate != nullptr && earlier_terminate == nullptr)
    earlier_terminate = set_terminate(OnTerminate);
}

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
  char note[256];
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
  put(R"(,"what":)", reinterpret_cast<int64_t>(uncaught_message.data()));
  put(R"(,"what_bytes":)", std::ssize(uncaught_message));
  end += std::string_view("}\n").copy(end, 2);
  announcer({note, end});

  // It arrives again, with its own details, as this returns to where it first did.
  sigaction(signal, &earlier_actions[signal], nullptr);
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, signal, info) != 0) raise(signal);
}

}  // namespace

void WatchFatalSignals(void (*announce)(std::string_view)) {
  announcer = announce;
  WatchUncaughtExceptions();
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
