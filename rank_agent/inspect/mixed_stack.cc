#include "rank_agent/inspect/mixed_stack.h"

#include <thread>

#include "rank_agent/inspect/native/waiting_frames.h"
#include "rank_agent/inspect/proc/access.h"
#include "rank_agent/inspect/proc/system_call.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

Frame Unread(std::string_view why) {
  return {fmt::format("(native frames not read: {})", why), "", 0, std::string(kUnreadFrames)};
}

// Python's frames replace the interpreter's own, apart from the innermost, which show what it does.
Stack Interleave(NativeStack native, PythonReader::ThreadStack python) {
  Stack stack;
  size_t given = 0;
  const auto give_python_up_to = [&](size_t end) {
    for (; given < end; ++given) stack.push_back(std::move(python.frames[given]));
  };
  auto run = python.runs.begin();
  for (NativeStack::Entry& entry : native.entries) {
    const auto first_run = run;
    for (; run != python.runs.end() && run->c_stack != 0 && run->c_stack < entry.stack_end; ++run)
      give_python_up_to(run->end);
    if (run == first_run && !(entry.in_interpreter && given > 0))
      stack.push_back(std::move(entry.frame));
  }
  if (native.end != NativeStack::kWhole && !native.entries.empty()) {
    stack.push_back(Unread(native.end == NativeStack::kLacksRules
                               ? "that code has no unwinding table"
                               : "that would need the thread to be paused"));
  }
  give_python_up_to(python.frames.size());
  return stack;
}

class Capture {
 public:
  Capture(const ProcessView& process, pid_t thread,
          const std::function<PythonReader::ThreadStack()>& read_python)
      : process_(process), thread_(thread), read_python_(read_python) {}

  // Gives up once the thread has kept running for a while.
  // A pause could interrupt a call that it is about to make, so we give it time to make one.
  bool WhileBlocked() {
    kept_running = false;
    constexpr int kLooks = 40;
    constexpr int kLooksToBeRunning = 6;
    for (int look = 0, running = 0; look < kLooks && !kept_running; ++look) {
      const auto call = SystemCall::Of(process_.pid, thread_);
      running = call ? 0 : running + 1;
      kept_running = running == kLooksToBeRunning;
      if (!call) {
        std::this_thread::sleep_for(200us);
      } else if (Take(call->KnownRegisters(),
                      [&] { return SystemCall::Of(process_.pid, thread_) == call; })) {
        return true;
      }
    }
    return false;
  }

  bool WhilePaused() {
    const auto paused = PausedThread::Try(process_.pid, thread_);
    return paused && Take(paused->State(), [&] { return paused->StillPaused(); });
  }

  std::optional<ThreadImage> image;
  PythonReader::ThreadStack python;
  bool kept_running = false;

 private:
  bool Take(const Registers& registers, const auto& stood_still) {
    try {
      ThreadImage taken(process_, registers);
      if (!stood_still()) return false;
      python = read_python_();
      image = std::move(taken);
      return true;
    } catch (const TornRead&) {
      return false;
    }
  }

  const ProcessView& process_;
  const pid_t thread_;
  const std::function<PythonReader::ThreadStack()>& read_python_;
};

}  // namespace

Stack ReadMixedStack(const ProcessView& process, Unwinder& unwinder, pid_t thread,
                     IfRunning if_running,
                     const std::function<PythonReader::ThreadStack()>& read_python) {
  const bool may_pause = if_running == IfRunning::kPause;
  Capture capture(process, thread, read_python);
  bool blocked = false;
  // It may block just as it is about to be paused.
  for (int tries = may_pause ? 3 : 1; tries > 0 && !capture.image; --tries) {
    blocked = capture.WhileBlocked();
    if (!blocked && may_pause && capture.kept_running) capture.WhilePaused();
  }
  if (!capture.image) {
    auto found = if_running == IfRunning::kGiveUp ? std::nullopt
                                                  : SearchRunningStack(process, unwinder, thread);
    Stack stack = found ? Interleave(std::move(*found), read_python()) : read_python().frames;
    stack.insert(stack.begin(), Unread(may_pause ? "the thread could not be paused"
                                                 : "it is running, so ask with --native"));
    return stack;
  }
  NativeStack native = if_running == IfRunning::kSearch
                           ? UnwindSleepingStack(process, unwinder, *capture.image)
                           : unwinder.Unwind(*capture.image);
  if (blocked && may_pause && native.end == NativeStack::kLacksRegister && capture.WhilePaused()) {
    native = unwinder.Unwind(*capture.image);
  }
  return Interleave(std::move(native), std::move(capture.python));
}

}  // namespace hangscope
