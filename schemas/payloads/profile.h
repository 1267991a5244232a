// The `profile` command: what one rank did over a window that all ranks share.
// Every time here is on the broker's clock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schemas/base/clock_offset.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

inline constexpr int kMaxProfileSeconds = 600;
inline constexpr int kMaxProfileRateHz = 1000;
inline constexpr size_t kMaxTorchTraceFrameBytes = 4 << 20;

struct ProfileQuery {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int32_t rate_hz = 100;
  bool timeline = false;  // collectives, ranges and counters too
  bool native = false;    // pauses a running thread for each sample
  bool torch = false;
  bool with_stack = false;
  bool force = false;
  bool gpu = false;
  HANGSCOPE_MAP(start_ns, duration_ns, rate_hz, timeline, native, torch, with_stack, force, gpu)
};

inline constexpr int32_t kNoNode = -1;

// A node of the tree of all stacks seen. Its parent comes before it.
struct StackNode {
  int32_t parent = kNoNode;
  uint32_t frame = 0;  // index into RankProfile::frames
  HANGSCOPE_ROW(parent, frame)
};

// The thread had this stack until the next change. The last change is to kNoNode.
struct StackChange {
  int64_t offset_ns = 0;  // from the window's start
  int32_t node = kNoNode;
  HANGSCOPE_ROW(offset_ns, node)
};

struct RestChange {
  int64_t offset_ns = 0;
  Rest rest = Rest::kNone;
  HANGSCOPE_ROW(offset_ns, rest)
};

struct ThreadProfile {
  uint64_t id = 0;  // unique within the rank
  std::string name;
  bool main = false;
  std::vector<StackChange> changes;
  HANGSCOPE_MAP(id, name, main, changes)
};

// What the job marked with hangscope.range, as far as it lies within the window.
struct UserRange {
  uint64_t thread = 0;
  uint32_t name = 0;     // index into RankProfile::names
  int64_t begin_ns = 0;  // both from the window's start
  int64_t end_ns = 0;
  bool unfinished = false;
  HANGSCOPE_ROW(thread, name, begin_ns, end_ns, unfinished)
};

// The name that the job gave one of its collectives.
struct CollectiveLabel {
  uint32_t record = 0;
  uint32_t name = 0;
  HANGSCOPE_ROW(record, name)
};

struct UsageSample {
  int64_t offset_ns = 0;
  int64_t cpu_ns = 0;  // a running total, of all threads
  int64_t memory_bytes = 0;
  HANGSCOPE_ROW(offset_ns, cpu_ns, memory_bytes)
};

struct GpuEvent {
  enum Kind : uint8_t { kKernel = 0, kCopy = 1, kMemset = 2, kCall = 3 };

  Kind kind = kKernel;
  uint32_t name = 0;
  uint32_t device = 0;
  uint32_t stream = 0;   // for a call, its thread
  int64_t begin_ns = 0;  // both from the window's start
  int64_t end_ns = 0;
  uint32_t correlation = 0;  // the same for a call and the work that it launched
  uint64_t bytes = 0;
  bool unfinished = false;
  HANGSCOPE_ROW(kind, name, device, stream, begin_ns, end_ns, correlation, bytes, unfinished)
};

struct RankProfile {
  Rank rank = 0;
  std::string host;
  int32_t pid = 0;
  std::vector<Frame> frames;
  std::vector<StackNode> nodes;
  std::vector<ThreadProfile> threads;
  std::vector<RestChange> rests;  // of the main thread
  int64_t starved_ns = 0;         // for which that was ready to run, and had no core
  int64_t samples = 0;
  int64_t missed_samples = 0;  // the sampler ran late, or the stack could not be read
  std::string cut_short;       // why sampling ended before the window did

  ClockOffset clock;
  // Those of the window, and what the recorder still had from before it.
  std::optional<RankCollectives> collectives;
  std::vector<std::string> names;
  std::vector<CollectiveLabel> labels;
  std::vector<UserRange> ranges;
  std::vector<UsageSample> usage;
  std::vector<GpuEvent> gpu;
  // torch.profiler's JSON in zstd frames, and alone of all this on the rank's own wall clock.
  std::vector<Bytes> torch_trace;
  std::vector<std::string> notes;  // what is missing, and why
  HANGSCOPE_MAP(rank, host, pid, frames, nodes, threads, samples, missed_samples, cut_short, clock,
                collectives, names, labels, ranges, usage, gpu, torch_trace, notes, rests,
                starved_ns)
};

inline Stack StackOf(const RankProfile& profile, int32_t node) {
  Stack stack;
  for (; node != kNoNode; node = profile.nodes[node].parent)
    stack.push_back(profile.frames[profile.nodes[node].frame]);
  return stack;
}

}  // namespace hangscope
