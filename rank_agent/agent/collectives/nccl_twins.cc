#include "rank_agent/agent/collectives/nccl_twins.h"

#include <algorithm>
#include <map>
#include <span>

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

// NCCL sees a batch only once PyTorch has recorded its `last` transfer, and runs it as one kernel.
void TakeBatchsTimes(const std::vector<const CollectiveRecord*>& plugins, CollectiveRecord* last,
                     RankCollectives& torch) {
  if (last - torch.records.data() + 1 < std::ssize(plugins)) return;
  const std::span batch(last + 1 - plugins.size(), plugins.size());
  if (!std::ranges::all_of(batch, [&](const CollectiveRecord& record) {
        return record.group == last->group && torch.calls[record.call].p2p;
      }))
    return;
  CollectiveRecord whole = *plugins.front();
  for (const CollectiveRecord* part : plugins) {
    whole.progress = std::min(whole.progress, part->progress);
    whole.started_ns = std::min(whole.started_ns, part->started_ns);
    whole.finished_ns = std::max(whole.finished_ns, part->finished_ns);
  }
  if (!whole.Finished()) whole.finished_ns = 0;
  for (CollectiveRecord& record : batch) TakeTimes(whole, record);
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
    if (same_thread && parts > 1 && parts == std::ssize(sequels))
      TakeBatchsTimes(sequels, torchs, into);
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
