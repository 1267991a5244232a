// The commands `stacks` and `nccl-trace`, and `look`, which is both.
#include <algorithm>
#include <future>

#include "rank_agent/agent/close_up/helpers.h"
#include "rank_agent/agent/collectives/rank_collectives.h"
#include "rank_agent/agent/handlers.h"
#include "rank_agent/agent/processes/work_done.h"
#include "rank_agent/inspect/process_stacks.h"
#include "schemas/bus/codec.h"
#include "schemas/bus/look_packer.h"

namespace hangscope {
namespace {

Gathered<StacksAnswer> GatherStacks(const Work& work, const StacksQuery& asked, bool for_look) {
  struct Merged {
    std::mutex mutex;
    StackMerger mains;
    StackMerger others;
    std::vector<Activity> activity;
    RankSet ranks;
  };
  const auto merged = std::make_shared<Merged>();
  auto unanswered = ForEachRank(work, [asked, for_look, merged](const LocalRank& rank) {
    RequireLiving(rank);
    StacksQuery query = asked;
    // PyTorch's records say where it is.
    query.never_pause |= for_look && rank.probe && !rank.probe->Noted(&ProbeNotes::groups).empty();
    ProcessStacks process(rank.info.pid);
    std::vector<StackGroup> groups = process.Read(query, rank.number, rank.info.idle);
    if (for_look && query.native && rank.info.idle && !rank.info.joined &&
        process.Delegates(groups[0]))
      groups[0].delegating = {rank.number};
    groups[0].usage = UsageSinceLastLook(rank);
    const Activity activity =
        query.activity ? MeasureActivity(rank, process, groups[0]) : Activity{};
    if (query.helpers) AddHelpers(rank, query, groups);
    const std::lock_guard lock(merged->mutex);
    for (StackGroup& group : groups)
      (&group == groups.data() ? merged->mains : merged->others).Add(std::move(group));
    if (query.activity) merged->activity.push_back(activity);
    merged->ranks.Add(rank.number);
  });
  const std::lock_guard lock(merged->mutex);
  // One may have finished since it was given up on.
  for (Unanswered& some : unanswered) some.ranks = some.ranks - merged->ranks;
  return {{merged->mains.Groups(), merged->activity, merged->others.Groups()}, unanswered};
}

Gathered<std::vector<RankCollectives>> GatherCollectives(const Work& work,
                                                         const CollectivesQuery& query) {
  struct Read {
    std::mutex mutex;
    std::vector<RankCollectives> ranks;
  };
  const auto read = std::make_shared<Read>();
  const Instant deadline = work.answer->Deadline();
  const auto unanswered = ForEachRank(work, [query, read, deadline](const LocalRank& rank) {
    // The NCCL plugin's records outlive their rank.
    if (!rank.probe || !rank.probe->Noted(&ProbeNotes::nccl)) RequireLiving(rank);
    RankCollectives collectives = ReadCollectives(rank, query.call_sites, deadline);
    if (query.recent > 0) KeepRecentRecords(collectives, query.recent);
    const std::lock_guard lock(read->mutex);
    read->ranks.push_back(std::move(collectives));
  });
  const std::lock_guard lock(read->mutex);
  std::erase_if(read->ranks, [late = RanksOf(unanswered)](const RankCollectives& one) {
    return late.Contains(one.rank);
  });
  return {std::exchange(read->ranks, {}), unanswered};
}

RankSet RanksAtWork(const Work& work) {
  RankSet ranks;
  for (const LocalRank& rank : work.ranks) ranks.Add(rank.number);
  return ranks;
}

}  // namespace

void HandleStacks(const Work& work) {
  LookPacker packer(work.answer->KnownPieces());
  packer.AddStacks(GatherStacks(work, Decode<StacksQuery>(work.answer->Arguments()), false));
  work.answer->Send(RanksAtWork(work), std::move(packer).Finish());
}

void HandleCollectives(const Work& work) {
  const auto [records, unanswered] =
      GatherCollectives(work, Decode<CollectivesQuery>(work.answer->Arguments()));
  Decline(work, unanswered);
  work.answer->Send(RanksAtWork(work) - RanksOf(unanswered), Encode(records));
}

void HandleLook(const Work& work) {
  const auto query = Decode<LookQuery>(work.answer->Arguments());
  auto stacks =
      std::async(std::launch::async, [&] { return GatherStacks(work, query.stacks, true); });
  LookPacker packer(work.answer->KnownPieces());
  packer.AddRecords(GatherCollectives(work, {}), query);
  packer.AddStacks(stacks.get());
  work.answer->Send(RanksAtWork(work), std::move(packer).Finish());
}

}  // namespace hangscope
