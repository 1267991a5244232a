// Reads one process's stacks over and over. One thread at a time may use it.
#pragma once

#include <map>
#include <vector>

#include "rank_agent/inspect/process_stacks.h"

namespace hangscope {

Rest RestOf(pid_t pid, pid_t thread);

class StackSampler {
 public:
  struct ThreadSample {
    uint64_t id = 0;
    std::string name;  // empty for the main thread
    PythonReader::FrameIds frames;
  };

  // A process without Python gets native frames, but only with `native` is a thread ever paused.
  // All of these throw Error.
  StackSampler(pid_t pid, bool native) : process_(pid), native_(native) {}
  // Throws TornRead if this sample is lost.
  std::vector<ThreadSample> Sample();

  const std::vector<Frame>& Frames() const;
  // Why it has no Python frames; empty if it has.
  const std::string& Note() const { return process_.Note(); }

 private:
  bool OnlyPython() const { return !native_ && Note().empty(); }
  PythonReader::FrameIds Read(const ProcessStacks::Thread& thread);

  ProcessStacks process_;
  const bool native_;
  std::vector<Frame> frames_;
  std::map<Frame, uint32_t> frame_ids_;
};

}  // namespace hangscope
