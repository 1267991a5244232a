#include "rank_agent/agent/processes/torch_spawn.h"

#include <algorithm>

#include "rank_agent/inspect/process_stacks.h"
#include "schemas/base/error.h"

namespace hangscope {

std::optional<bool> IsByTorchSpawn(pid_t pid) try {
  const Stack frames = ProcessStacks(pid).Read({.never_pause = true}, 0).front().frames;
  // A forked process has its parent's frames above its own.
  const auto start = std::ranges::find_if(frames, [](const Frame& frame) {
    return frame.function == "_bootstrap" && frame.file.ends_with("multiprocessing/process.py");
  });
  if (start == frames.end() || frames.front().file.ends_with("multiprocessing/process.py") ||
      frames.front().file.ends_with("multiprocessing/util.py"))
    return std::nullopt;
  return std::any_of(frames.begin(), start, [](const Frame& frame) {
    return frame.function == "_wrap" && frame.file.ends_with("torch/multiprocessing/spawn.py");
  });
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace hangscope
