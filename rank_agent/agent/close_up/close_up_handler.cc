// The command `close-up`: a rank's threads and helpers, and which of them waits for which.
#include <sys/wait.h>

#include <algorithm>

#include "rank_agent/agent/close_up/helpers.h"
#include "rank_agent/agent/handlers.h"
#include "rank_agent/inspect/channels.h"
#include "rank_agent/inspect/thread_links.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

// `places` has the main thread of the rank and of each helper.
void LinkProcesses(const std::vector<StackGroup>& groups, const std::map<pid_t, uint32_t>& places,
                   std::vector<Link>& links) {
  std::map<uint32_t, std::vector<Descriptor>> open;
  for (uint32_t from = 0; from < groups.size(); ++from) {
    if (groups[from].states.empty()) continue;
    const ThreadState& state = groups[from].states.front();
    if (state.target.kind == Resource::kChild && places.contains(state.target.pid))
      links.push_back({from, places.at(state.target.pid), Link::kEnd});
    if (state.target.kind != Resource::kPipe) continue;
    if (open.empty()) {
      for (const auto& [pid, place] : places) open[place] = ListDescriptors(pid);
    }
    const auto other_end =
        state.call.starts_with("write") ? &Descriptor::reads : &Descriptor::writes;
    std::vector<uint32_t> ends;
    for (const auto& [place, descriptors] : open) {
      if (std::ranges::any_of(descriptors, [&](auto& one) {
            return one.pipe == state.target.inode && one.*other_end;
          }))
        ends.push_back(place);
    }
    // After a fork all have both ends, which says nothing.
    const uint32_t own = std::prev(open.upper_bound(from))->first;
    if (ends.size() == 1 && ends.front() != own)
      links.push_back({from, ends.front(), Link::kOtherEnd});
  }
}

// A pool reaps its dead at once, and has noted them. Others stay as zombies.
std::vector<DeadChild> DeadChildren(pid_t parent, std::vector<DeadChild> dead) {
  constexpr size_t kMost = 16;
  for (const pid_t pid : AllProcesses()) {
    const auto stat = ReadStat(pid);
    if (!stat || stat->parent != parent || !stat->Dead() || dead.size() >= kMost) continue;
    if (const int status = stat->wait_status.value_or(0); status != 0) {
      dead.push_back({pid, WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)}
                                               : Ending{.exit_code = WEXITSTATUS(status)}});
    }
  }
  return dead;
}

RankCloseUp CloseUpOf(const LocalRank& rank) {
  const StacksQuery query{.all_threads = true};
  ProcessStacks process(rank.info.pid);
  std::vector<StackGroup> groups = process.Read(query, rank.number, rank.info.idle);
  std::vector<Link> links = LinkThreads(process, groups, false);
  NameChannels(process, rank.info.ray.value_or(RayIdentity()).job, groups);
  auto places = AddHelpers(rank, query, groups, &links);
  places[rank.info.pid] = 0;
  LinkProcesses(groups, places, links);
  ProbeNotes notes = rank.probe ? rank.probe->Notes() : ProbeNotes();
  for (auto& [turn, group] : notes.groups_begun)
    group.members = group.members.Shifted(rank.Offset());
  return {{groups.front()},
          {groups.begin() + 1, groups.end()},
          std::move(links),
          DeadChildren(rank.info.pid, notes.dead_workers),
          notes.groups_begun};
}

}  // namespace

void HandleCloseUp(const Work& work) {
  AnswerForEachRank(work, [answer = work.answer](const LocalRank& rank) {
    answer->Send({rank.number}, Encode(CloseUpOf(rank)));
  });
}

}  // namespace hangscope
