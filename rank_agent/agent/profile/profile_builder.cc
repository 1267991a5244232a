#include "rank_agent/agent/profile/profile_builder.h"

#include <algorithm>

namespace hangscope {

void ProfileBuilder::Add(int64_t offset_ns, const std::vector<StackSampler::ThreadSample>& sample) {
  std::vector<uint64_t> living;
  for (const auto& [id, name, frames] : sample) {
    if (frames.empty()) continue;
    ThreadProfile& profile = threads_[id];
    if (profile.changes.empty()) profile = {id, name.empty() ? "main" : name, name.empty()};
    Change(profile, offset_ns, NodeOf(frames));
    living.push_back(id);
  }
  std::ranges::sort(living);
  for (const uint64_t id : living_) {
    if (!std::ranges::binary_search(living, id)) Change(threads_[id], offset_ns, kNoNode);
  }
  living_ = std::move(living);
}

void ProfileBuilder::Finish(int64_t offset_ns, RankProfile& profile) {
  Add(offset_ns, {});
  profile.nodes = std::move(nodes_);
  for (auto& [id, thread] : threads_) profile.threads.push_back(std::move(thread));
  std::ranges::stable_sort(profile.threads, std::greater(), &ThreadProfile::main);
}

int32_t ProfileBuilder::NodeOf(const PythonReader::FrameIds& frames) {
  int32_t node = kNoNode;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const auto [entry, added] =
        node_by_parent_and_frame_.try_emplace({node, *frame}, nodes_.size());
    if (added) nodes_.push_back({node, *frame});
    node = entry->second;
  }
  return node;
}

void ProfileBuilder::Change(ThreadProfile& thread, int64_t offset_ns, int32_t node) {
  if (!thread.changes.empty() && thread.changes.back().node == node) return;
  thread.changes.push_back({offset_ns, node});
  ++changes_;
}

}  // namespace hangscope
