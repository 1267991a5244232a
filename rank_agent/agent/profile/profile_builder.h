// Collects stack samples as changes over time, so that a thread at rest costs nothing.
#pragma once

#include <map>
#include <vector>

#include "rank_agent/inspect/stack_sampler.h"
#include "schemas/payloads/profile.h"

namespace hangscope {

class ProfileBuilder {
 public:
  // A thread that is missing from a sample has ended.
  void Add(int64_t offset_ns, const std::vector<StackSampler::ThreadSample>& sample);
  // Changes and nodes so far, for the caller to bound.
  size_t Size() const { return changes_ + nodes_.size(); }
  // Ends every stack at `offset_ns`, and fills in the nodes and threads.
  void Finish(int64_t offset_ns, RankProfile& profile);

 private:
  int32_t NodeOf(const PythonReader::FrameIds& frames);
  void Change(ThreadProfile& thread, int64_t offset_ns, int32_t node);

  std::vector<StackNode> nodes_;
  std::map<std::pair<int32_t, uint32_t>, int32_t> node_by_parent_and_frame_;
  std::map<uint64_t, ThreadProfile> threads_;
  std::vector<uint64_t> living_;
  size_t changes_ = 0;
};

}  // namespace hangscope
