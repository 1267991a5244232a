#include "rank_agent/inspect/stack_sampler.h"

#include "rank_agent/inspect/proc/system_call.h"

namespace hangscope {

std::vector<StackSampler::ThreadSample> StackSampler::Sample() {
  std::vector<ThreadSample> sample;
  for (const ProcessStacks::Thread& thread : process_.CurrentThreads()) {
    try {
      sample.push_back({thread.id != 0 ? thread.id : thread.python->id, thread.name, Read(thread)});
    } catch (const TornRead&) {
      if (thread.name.empty()) throw;  // Any other thread has most likely just ended.
    }
  }
  return sample;
}

Rest RestOf(pid_t pid, pid_t thread) {
  const auto call = SystemCall::Of(pid, thread);
  return !call ? Rest::kNone : call->Name() == "futex" ? Rest::kOnFutex : Rest::kAsleep;
}

const std::vector<Frame>& StackSampler::Frames() const {
  return OnlyPython() ? process_.Python().Frames() : frames_;
}

PythonReader::FrameIds StackSampler::Read(const ProcessStacks::Thread& thread) {
  if (OnlyPython()) return process_.Python().SampleFrames(*thread.python);
  PythonReader::FrameIds ids;
  for (Frame& frame :
       process_.ReadFrames(thread, true, native_ ? IfRunning::kPause : IfRunning::kGiveUp)) {
    const auto [entry, added] = frame_ids_.try_emplace(frame, frames_.size());
    if (added) frames_.push_back(std::move(frame));
    ids.push_back(entry->second);
  }
  return ids;
}

}  // namespace hangscope
