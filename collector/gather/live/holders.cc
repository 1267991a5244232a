#include "collector/gather/live/holders.h"

#include <algorithm>
#include <span>
#include <utility>

namespace hangscope {
namespace {

using Claims = std::vector<Holder>;

// A world is known by its store and its size. Nodes spell the store's host differently.
class WorldNames {
 public:
  size_t Of(const Membership& membership) {
    const auto [known, added] =
        indices_.try_emplace({membership.size, membership.store}, parents_.size());
    if (added) parents_.push_back(known->second);
    size_t root = known->second;
    while (parents_[root] != root) root = parents_[root] = parents_[parents_[root]];
    return root;
  }

  void Join(const Membership& one, const Membership& other) {
    const size_t root = Of(one);
    parents_[Of(other)] = root;
  }

 private:
  std::map<std::pair<Rank, std::string>, size_t> indices_;
  std::vector<size_t> parents_;
};

std::map<size_t, Claims> GroupByWorld(const KnownAgents& agents) {
  WorldNames names;
  for (const auto& [id, agent] : agents) {
    for (const ProcessInfo& kind : agent.kinds) {
      const Membership& last = kind.memberships.back();
      for (const Membership& earlier : kind.memberships) {
        if (earlier.size == last.size && earlier.store == last.store) continue;
        if (Continues(earlier, last)) names.Join(earlier, last);
      }
    }
  }
  std::map<size_t, Claims> worlds;
  for (const auto& [id, agent] : agents) {
    std::vector<Claims*> of_kind;
    of_kind.reserve(agent.kinds.size());
    for (const ProcessInfo& kind : agent.kinds)
      of_kind.push_back(kind.role == Role::kRank ? &worlds[names.Of(kind.memberships.back())]
                                                 : nullptr);
    for (const KnownProcess& process : agent.processes) {
      const ProcessInfo& kind = agent.kinds[process.kind];
      if (kind.role != Role::kRank) continue;
      of_kind[process.kind]->push_back({process.rank, kind.incarnation, &agent, &process, &kind});
    }
  }
  for (auto& [name, claims] : worlds) std::ranges::stable_sort(claims, {}, &Holder::rank);
  return worlds;
}

// Calls `visit` with each rank's claims.
void ForEachRank(std::span<Holder> claims, const auto& visit) {
  while (!claims.empty()) {
    size_t count = 1;
    while (count < claims.size() && claims[count].rank == claims.front().rank) ++count;
    visit(claims.first(count));
    claims = claims.subspan(count);
  }
}

// Tells worlds apart more finely than their names do.
auto MeetingPlace(const Holder& claim) {
  const Membership& its = claim.InForce();
  const bool own_host = its.host.empty() || its.host == "localhost" || its.host == "::1" ||
                        its.host.starts_with("127.");
  const bool alone = its.stated && its.size == 1;
  return std::tuple(its.store, own_host ? claim.agent->host : its.host, alone ? claim.agent->id : 0,
                    alone ? claim.process->slot : 0);
}

bool HoldsSeveralWorlds(Claims& claims) {
  bool collide = false;
  ForEachRank(claims, [&](std::span<const Holder> rivals) {
    const Holder* first[2] = {};
    for (const Holder& claim : rivals) {
      if (!claim.Living()) continue;
      const Holder*& like = first[claim.InForce().stated ? 1 : 0];
      collide |= like != nullptr && MeetingPlace(*like) != MeetingPlace(claim);
      like = &claim;
    }
  });
  return collide;
}

// The living win, and among the rest the one that was there last.
auto Strength(const Holder& claim) {
  return std::tuple(claim.LostNs(), claim.kind->joined, claim.InForce().stated);
}

Holder Settle(std::span<const Holder> rivals) {
  // Of the programs that one script starts, the trainer is the likeliest to be Python, and first.
  Holder holder = std::ranges::max(rivals, {}, [](const Holder& claim) {
    return std::tuple(Strength(claim), claim.kind->python, -claim.process->slot);
  });
  for (const Holder& other : rivals) {
    if (other.agent == holder.agent) continue;
    if (!other.Living()) {
      holder.incarnation = std::max(holder.incarnation, other.incarnation + 1);
    } else if (Strength(other) == Strength(holder)) {
      holder.rival = other.agent;
    }
  }
  return holder;
}

// One that had joined, and was lost before a restart, is no part of the attempt that follows.
void DropEarlierAttempts(Claims& holders) {
  int64_t restarted_ns = INT64_MIN;
  for (const Holder& holder : holders) {
    if (holder.incarnation > 0) restarted_ns = std::max(restarted_ns, holder.BeganNs());
  }
  std::erase_if(holders, [&](const Holder& holder) {
    return holder.kind->joined && holder.LostNs() <= restarted_ns &&
           holder.BeganNs() < restarted_ns;
  });
}

Claims HoldersAmong(Claims claims) {
  size_t count = 0;
  ForEachRank(claims, [&](std::span<const Holder> rivals) { claims[count++] = Settle(rivals); });
  claims.resize(count);
  DropEarlierAttempts(claims);
  return claims;
}

}  // namespace

const Membership& FirstOfItsWorld(const ProcessInfo& process) {
  return *std::ranges::find_if(process.memberships, [&](const Membership& one) {
    return Continues(one, process.memberships.back());
  });
}

bool KnownAgent::SetProcesses(std::vector<ProcessInfo> reported) {
  std::vector<ProcessInfo> new_kinds;
  std::vector<KnownProcess> now;
  now.reserve(reported.size());
  for (ProcessInfo& info : reported) {
    KnownProcess& process = now.emplace_back(KnownProcess{
        std::exchange(info.slot, 0), std::exchange(info.start_ticks, 0),
        FirstOfItsWorld(info).since_ns, std::exchange(info.pid, 0), info.memberships.back().rank});
    process.idle = std::exchange(info.idle, false);
    info.parent = 0;
    for (Membership& membership : info.memberships) membership.since_ns = membership.rank = 0;
    process.kind = std::ranges::find(new_kinds, info) - new_kinds.begin();
    if (process.kind == new_kinds.size()) new_kinds.push_back(std::move(info));
  }
  for (size_t i = 0; i < now.size() && i < processes.size(); ++i) processes[i].idle = now[i].idle;
  if (new_kinds == kinds && now == processes) return false;
  kinds = std::move(new_kinds);
  processes = std::move(now);
  return true;
}

ProcessInfo Holder::Info() const {
  ProcessInfo info = *kind;
  info.slot = process->slot;
  info.pid = process->pid;
  info.start_ticks = process->start_ticks;
  info.idle = process->idle;
  info.incarnation = incarnation;
  info.memberships.back().rank = rank;
  return info;
}

int64_t Holder::LostNs() const {
  if (kind->Exited()) return kind->exited_ns - agent->clock.offset_ns;
  return agent->Heard() ? INT64_MAX : agent->heard_ns;
}

std::vector<Claims> HoldersByWorld(const KnownAgents& agents) {
  std::vector<Claims> worlds;
  for (auto& [name, claims] : GroupByWorld(agents)) {
    if (!HoldsSeveralWorlds(claims)) {
      worlds.push_back(HoldersAmong(std::move(claims)));
      continue;
    }
    std::map<decltype(MeetingPlace({})), Claims> apart;
    for (const Holder& claim : claims) apart[MeetingPlace(claim)].push_back(claim);
    for (auto& [place, its_claims] : apart) worlds.push_back(HoldersAmong(std::move(its_claims)));
  }
  return worlds;
}

}  // namespace hangscope
