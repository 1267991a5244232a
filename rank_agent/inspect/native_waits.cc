// The part of ProcessStacks that tells what threads wait for in native code.
#include <algorithm>
#include <thread>

#include "rank_agent/inspect/native/waiting_frames.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/system_call.h"
#include "rank_agent/inspect/process_stacks.h"

namespace hangscope {

Stack ProcessStacks::WaitingFrames(const Thread& thread) {
  const bool has_gil = thread.python && thread.python->state == python_->GilHolder();
  if (thread.id == 0 || (has_gil && !SystemCall::Of(process_->pid, thread.id))) return {};
  return FindWaitingFrames(*process_, unwinder_, thread.id);
}

// A launch is over in microseconds, but a thread may be caught in one, or lose its core there.
bool ProcessStacks::WaitsForGpu(const Thread& thread) {
  for (int looks_left = 6; InGpuLibrary(WaitingFrames(thread));) {
    if (--looks_left == 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

bool ProcessStacks::WaitsForGpuInBackward(const Thread& main, const Stack& frames) {
  const auto top = std::ranges::find(frames, false, &Frame::Native);
  if (top == frames.end() || top->file.find("/torch/autograd/") == std::string::npos) return false;
  return std::ranges::any_of(OtherThreads(main), [&](const Thread& thread) {
    return thread.name.starts_with("pt_autograd") && WaitsForGpu(thread);
  });
}

bool ProcessStacks::EventQueryIsBlocked() {
  return std::ranges::any_of(ListThreads(process_->pid), [&](pid_t id) {
    const Stack frames = id == process_->pid ? Stack() : WaitingFrames({id});
    return InGpuLibrary(frames) && InFunction(frames, "cudaEventQuery") &&
           InFunction(frames, "c10d::");
  });
}

int ProcessStacks::ComputingThreads(const std::vector<pid_t>& apart_from) {
  return static_cast<int>(std::ranges::count_if(ListThreads(process_->pid), [&](pid_t id) {
    return std::ranges::count(apart_from, id) == 0 &&
           ReadStat(process_->pid, id).value_or(ProcessStat{}).state == 'R' &&
           !SearchRunningStack(*process_, unwinder_, id);
  }));
}

bool ProcessStacks::Delegates(const StackGroup& main) {
  if (main.states.empty() || main.states[0].call != "futex") return false;
  const std::vector<pid_t> in_python = ThreadsInPython();
  return std::ranges::any_of(ListThreads(process_->pid), [&](pid_t id) {
    if (std::ranges::count(in_python, id) > 0) return false;
    const Stack frames = WaitingFrames({id});
    return InFunction(frames, "gloo::transport::tcp::UnboundBuffer::wait") ||
           InFunction(frames, "PMPI_") || InFunction(frames, "MPI_");
  });
}

}  // namespace hangscope
