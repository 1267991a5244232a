// The `profile` command: stack samples of one rank over a window that all ranks share.
// Every time here is on the broker's clock.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schemas/fields.h"
#include "schemas/rank_set.h"
#include "schemas/stacks.h"

namespace hangscope {

inline constexpr int kMaxProfileSeconds = 600;
inline constexpr int kMaxProfileRateHz = 1000;

struct ProfileQuery {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int32_t rate_hz = 100;
  HANGSCOPE_MAP(start_ns, duration_ns, rate_hz)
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

struct ThreadProfile {
  uint64_t id = 0;  // unique within the rank
  std::string name;
  bool main = false;
  std::vector<StackChange> changes;
  HANGSCOPE_MAP(id, name, main, changes)
};

struct RankProfile {
  Rank rank = 0;
  std::string host;
  int32_t pid = 0;
  std::vector<Frame> frames;
  std::vector<StackNode> nodes;
  std::vector<ThreadProfile> threads;
  int64_t samples = 0;
  int64_t missed_samples = 0;  // the sampler ran late, or the stack could not be read
  std::string cut_short;       // why sampling ended before the window did
  HANGSCOPE_MAP(rank, host, pid, frames, nodes, threads, samples, missed_samples, cut_short)
};

inline Stack StackOf(const RankProfile& profile, int32_t node) {
  Stack stack;
  for (; node != kNoNode; node = profile.nodes[node].parent)
    stack.push_back(profile.frames[profile.nodes[node].frame]);
  return stack;
}

}  // namespace hangscope
