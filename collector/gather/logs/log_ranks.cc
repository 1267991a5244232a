#include "collector/gather/logs/log_ranks.h"

#include <algorithm>

namespace hangscope {

LogRanks::LogRanks(const LogEvents& events) : tasks_are_ranks_(!events.has_launcher) {
  std::set<Node> nodes;
  for (const auto& [key, speaker] : events.speakers) {
    if (speaker.local_rank >= 0 && speaker.host.empty()) nodes.insert(key.node);
    if (key.rank < 0) continue;
    labelled_[{key.node, key.worker}].Add(key.rank);
    tasks_are_ranks_ &= speaker.task < 0 || speaker.task == key.rank;
    if (speaker.local_rank >= 0 && key.rank >= speaker.local_rank)
      bases_[key.node].Add(key.rank - speaker.local_rank);
  }
  for (const Exit& exit : events.exits) {
    if (exit.task < 0) nodes.insert(exit.node);
    if (exit.rank >= exit.local_rank && exit.local_rank >= 0)
      bases_[exit.node].Add(exit.rank - exit.local_rank);
  }
  // mp.spawn gives only its own numbers, which are the ranks if there is no other host.
  const bool spawned =
      std::ranges::any_of(
          events.speakers,
          [](const auto& one) { return one.first.worker.starts_with("process "); }) ||
      std::ranges::any_of(events.exits,
                          [](const Exit& exit) { return exit.pid == 0 && exit.local_rank >= 0; });
  const bool under_slurm =
      std::ranges::any_of(events.exits, [](const Exit& exit) { return exit.task > 0; });
  if (spawned && nodes.size() == 1 && nodes.begin()->second.empty() && !under_slurm)
    bases_[*nodes.begin()].Add(0);
}

Rank LogRanks::Of(const Node& node, int32_t local_rank, int32_t task) const {
  if (const auto base = bases_.find(node);
      local_rank >= 0 && base != bases_.end() && base->second.size() == 1)
    return base->second.First() + local_rank;
  return tasks_are_ranks_ ? task : -1;
}

Rank LogRanks::Of(const Speaker::Key& key, const Speaker& speaker) const {
  if (key.rank >= 0) return key.rank;
  const auto same = labelled_.find({key.node, key.worker});
  if (!key.worker.empty() && same != labelled_.end() && same->second.size() == 1)
    return same->second.First();
  return Of(key.node, speaker.local_rank, speaker.task);
}

}  // namespace hangscope
