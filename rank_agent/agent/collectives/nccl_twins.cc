#include "rank_agent/agent/collectives/nccl_twins.h"

#include <algorithm>
#include <map>

namespace hangscope {
namespace {

std::string Letters(std::string name) {
  std::erase(name, '_');
  return name;
}

// Whether PyTorch's call could have led to NCCL's.
bool CouldCause(const Call& torchs, const Call& nccls) {
  const std::string name = Letters(torchs.operation);
  if (nccls.p2p) {
    return torchs.p2p || name.starts_with("alltoall") || name.starts_with("gather") ||
           name.starts_with("scatter");
  }
  return name.starts_with(Letters(nccls.operation)) ||
         (name == "barrier" && nccls.operation == "all_reduce");
}

// For each of PyTorch's records, the plugin's that came before its next.
std::map<CollectiveRecord*, std::vector<const CollectiveRecord*>> FindSequels(
    RankCollectives& torch, const RankCollectives& plugins) {
  std::vector<CollectiveRecord*> calls;
  for (CollectiveRecord& record : torch.records) {
    if (torch.groups[record.group].backend.starts_with("nccl")) calls.push_back(&record);
  }
  std::ranges::stable_sort(calls, {}, &CollectiveRecord::entered_ns);
  std::map<CollectiveRecord*, std::vector<const CollectiveRecord*>> sequels;
  for (const CollectiveRecord& record : plugins.records) {
    const auto after =
        std::ranges::upper_bound(calls, record.entered_ns, {}, &CollectiveRecord::entered_ns);
    if (after != calls.begin()) sequels[after[-1]].push_back(&record);
  }
  return sequels;
}

void TakeTimes(const CollectiveRecord& plugins, CollectiveRecord& torchs) {
  if (plugins.started_ns == 0 || plugins.progress < torchs.progress) return;
  torchs.progress = plugins.progress;
  torchs.started_ns = plugins.started_ns;
  torchs.finished_ns = plugins.finished_ns;
}

}  // namespace

void NcclTwins::Merge(RankCollectives plugins, RankCollectives& into) {
  const std::lock_guard lock(mutex_);
  // PyTorch records a call just before it makes it, so the next that NCCL sees is that one.
  for (const auto& [torchs, sequels] : FindSequels(into, plugins)) {
    const CollectiveRecord& first = *sequels.front();
    const Call& call = into.calls[torchs->call];
    const ProcessGroup& communicator = plugins.groups[first.group];
    const bool same_size =
        call.p2p || std::ssize(into.groups[torchs->group].members) == communicator.size;
    if (!same_size || !CouldCause(call, plugins.calls[first.call])) continue;
    pytorchs_.insert(communicator.name);
    // Threads that call at once could lend each other their times.
    const bool same_thread = torchs->thread == 0 || torchs->thread == first.thread;
    const auto parts = std::ranges::count(sequels, first.group, &CollectiveRecord::group);
    if (same_thread && parts == 1) TakeTimes(first, *torchs);
  }

  const auto first_group = static_cast<uint32_t>(into.groups.size());
  const auto first_call = static_cast<uint32_t>(into.calls.size());
  for (ProcessGroup& group : plugins.groups) {
    group.duplicate = pytorchs_.contains(group.name);
    into.groups.push_back(std::move(group));
  }
  std::ranges::move(plugins.calls, std::back_inserter(into.calls));
  for (CollectiveRecord record : plugins.records) {
    record.group += first_group;
    record.call += first_call;
    if (!into.groups[record.group].duplicate) into.records.push_back(record);
  }
  for (Channel channel : plugins.channels) {
    channel.group += first_group;
    if (!into.groups[channel.group].duplicate) into.channels.push_back(channel);
  }
  into.wrapped |= plugins.wrapped;
}

}  // namespace hangscope
