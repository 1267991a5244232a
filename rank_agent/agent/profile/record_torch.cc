#include "rank_agent/agent/profile/profile_window.h"
#include "schemas/base/compression.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Leaves room for the samples within the limit of a part.
constexpr size_t kMaxCompressedBytes = 160 << 20;

}  // namespace

void RecordTorch(ProfileWindow& window) {
  ProbeLink::Arguments arguments;
  if (window.query.with_stack) arguments["with_stack"] = "1";
  if (window.query.force) arguments["force"] = "1";
  ProbeCall call = window.Start(probe::kTorchHandler, "torch.profiler", arguments);
  // In steps, so that a request which is cancelled stops the profiler.
  while (!call.Ready() && Clock::now() < window.end) {
    if (!window.SleepUntil(Clock::now() + 20ms) || window.rank_gone) return;
  }
  if (!call.Ready())
    throw Error("torch.profiler did not start in time; a thread may be holding the GIL");
  if (!call.Next(window.deadline)) {
    throw Error("torch.profiler {}", call.Unknown() ? "needs a rank that has joined a process group"
                                                    : "did not start in time");
  }
  if (!window.SleepUntil(window.end)) return;
  std::string why_early = call.Next(window.deadline).value_or("\n");
  why_early.pop_back();
  if (!why_early.empty()) window.Note("torch.profiler ended early, because " + why_early);

  std::vector<Bytes> frames;
  size_t size = 0;
  while (const auto piece = call.Next(window.deadline)) {
    size += frames.emplace_back(Bytes{Compress(*piece)}).value.size();
    if (size > kMaxCompressedBytes) {
      throw Error("torch.profiler's trace is over {} MiB even compressed: shorten --duration",
                  kMaxCompressedBytes >> 20);
    }
  }
  window.profile.torch_trace = std::move(frames);
}

}  // namespace hangscope
