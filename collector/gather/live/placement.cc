#include "collector/gather/live/placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

namespace hangscope {
namespace {

using Claims = std::vector<Holder>;

constexpr int64_t kNever = INT64_MAX;

const Membership& InForce(const Holder& claim) {
  return claim.kind->memberships.back();
}

bool Living(const Holder& claim) {
  return claim.agent->Heard() && !claim.kind->Exited();
}

// Whether these are one world under two names, as when a rank is started with SLURM_PROCID and then
// states a store, or makes its world anew at another port.
bool Continues(const Membership& earlier, const Membership& later) {
  return earlier.size == later.size || earlier.size == 0;
}

const Membership& FirstOfItsWorld(const ProcessInfo& process) {
  return *std::ranges::find_if(process.memberships, [&](const Membership& one) {
    return Continues(one, process.memberships.back());
  });
}

// These two are on the broker's clock.
int64_t BeganNs(const Holder& claim) {
  return claim.process->began_ns - claim.agent->clock.offset_ns;
}

int64_t LostNs(const Holder& claim) {
  if (claim.kind->Exited()) return claim.kind->exited_ns - claim.agent->clock.offset_ns;
  return claim.agent->Heard() ? kNever : claim.agent->heard_ns;
}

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
  const Membership& its = InForce(claim);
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
      if (!Living(claim)) continue;
      const Holder*& like = first[InForce(claim).stated ? 1 : 0];
      collide |= like != nullptr && MeetingPlace(*like) != MeetingPlace(claim);
      like = &claim;
    }
  });
  return collide;
}

// The living win, and among the rest the one that was there last.
auto Strength(const Holder& claim) {
  return std::tuple(LostNs(claim), claim.kind->joined, InForce(claim).stated);
}

Holder Settle(std::span<const Holder> rivals) {
  // Of the programs that one script starts, the trainer is the likeliest to be Python, and first.
  Holder holder = std::ranges::max(rivals, {}, [](const Holder& claim) {
    return std::tuple(Strength(claim), claim.kind->python, -claim.process->slot);
  });
  for (const Holder& other : rivals) {
    if (other.agent == holder.agent) continue;
    if (!Living(other)) {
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
    if (holder.incarnation > 0) restarted_ns = std::max(restarted_ns, BeganNs(holder));
  }
  std::erase_if(holders, [&](const Holder& holder) {
    return holder.kind->joined && LostNs(holder) <= restarted_ns && BeganNs(holder) < restarted_ns;
  });
}

struct Candidate {
  explicit Candidate(Claims claims) : holders(std::move(claims)) {
    size_t count = 0;
    ForEachRank(holders,
                [&](std::span<const Holder> rivals) { holders[count++] = Settle(rivals); });
    holders.resize(count);
    DropEarlierAttempts(holders);
    for (const Holder& holder : holders) {
      size = std::max({size, InForce(holder).size, holder.rank + 1});
      attempt = std::min(attempt, holder.incarnation);
      began_ns = std::min(began_ns, BeganNs(holder));
      first_loss_ns = std::min(first_loss_ns, LostNs(holder));
      last_loss_ns = std::max(last_loss_ns, LostNs(holder));
      living |= Living(holder);
      stated |= InForce(holder).stated;
      exited &= holder.kind->Exited();
      failed |= holder.kind->Failed();
      helpers &= holder.kind->is_helper;
    }
  }

  Claims holders;
  Rank size = 0;
  int32_t attempt = INT32_MAX;
  int64_t began_ns = kNever;
  int64_t first_loss_ns = kNever;
  int64_t last_loss_ns = INT64_MIN;
  bool living = false;
  bool stated = false;
  bool exited = true;
  bool failed = false;
  bool helpers = true;
  bool replaced = false;
  bool abandoned = false;  // some of its ranks have moved on to another
};

// An elastic job comes back at another size or port. A world is replaced once another has begun
// after its end: after its first loss if none of it lives, or else after its end under some agent.
void MarkReplaced(std::vector<Candidate>& worlds) {
  if (worlds.size() < 2) return;
  std::unordered_map<const KnownAgent*, int64_t> latest_start;
  for (const Candidate& world : worlds) {
    for (const Holder& holder : world.holders)
      latest_start[holder.agent] = std::max(latest_start[holder.agent], BeganNs(holder));
  }
  const Candidate& newest = *std::ranges::max_element(worlds, {}, &Candidate::began_ns);
  for (Candidate& world : worlds) {
    std::unordered_map<const KnownAgent*, int64_t> end;
    for (const Holder& holder : world.holders)
      end[holder.agent] = std::max({end[holder.agent], LostNs(holder), BeganNs(holder) + 1});
    world.replaced =
        (!world.living && &world != &newest && world.first_loss_ns <= newest.began_ns) ||
        std::ranges::any_of(end,
                            [&](const auto& one) { return one.second <= latest_start[one.first]; });
  }
}

// The largest goes first, not counting those of its ranks that have moved on to another. One that
// has failed keeps its place only while no other is left to watch.
void PutMainFirst(std::vector<Candidate>& worlds) {
  if (worlds.size() < 2) return;
  std::map<std::pair<Rank, std::string>, Rank> moved_on;
  for (const Candidate& world : worlds) {
    for (const Holder& holder : world.holders) {
      for (const Membership& earlier : holder.kind->memberships) {
        if (earlier.stated && !Continues(earlier, InForce(holder)))
          ++moved_on[{earlier.size, earlier.store}];
      }
    }
  }
  for (Candidate& world : worlds) {
    const Membership& its = InForce(world.holders.front());
    world.abandoned = moved_on.contains({its.size, its.store});
  }
  const bool one_goes_on = std::ranges::any_of(worlds, [](const Candidate& world) {
    return world.living && world.stated && !world.helpers && !world.replaced;
  });
  std::ranges::stable_sort(worlds, {}, [&](const Candidate& world) {
    const Membership& its = InForce(world.holders.front());
    const bool over = world.exited && (!world.failed || one_goes_on);
    return std::tuple(world.replaced, world.helpers, over, !world.stated,
                      moved_on[{its.size, its.store}] - world.size, world.began_ns);
  });
}

std::string RayJobOf(const ProcessInfo& process) {
  return process.ray ? process.ray->cluster + " " + process.ray->job : "";
}

// Beside the main world. Whatever runs in a Slurm shell looks like a world of one.
bool IsWorthWatching(const Candidate& world, int64_t now_ns) {
  constexpr int64_t kTimeToExamineNs = 60'000'000'000;
  if (world.replaced || world.abandoned || (!world.stated && (world.size == 1 || world.helpers)))
    return false;
  if (world.helpers) return world.living;
  return !world.exited || (world.failed && world.last_loss_ns > now_ns - kTimeToExamineNs);
}

PlacedWorld Conclude(Candidate& world, bool watched) {
  const Holder& first = *std::ranges::min_element(world.holders, {}, BeganNs);
  const auto stated =
      std::ranges::find_if(world.holders, [](const Holder& one) { return InForce(one).stated; });
  World named{
      .size = world.size,
      .store = InForce(stated == world.holders.end() ? first : *stated).store,
      .attempt = world.attempt,
      .name = world.holders.front().kind->title,
      .identity = fmt::format("{} {}", InForce(first).size, FirstOfItsWorld(*first.kind).store),
      .ray_job = RayJobOf(*first.kind)};
  return {std::move(named), std::move(world.holders), watched};
}

// Those that ranks most depend on come first, since each part is read at every look.
void AddParts(const KnownAgents& agents, std::vector<PlacedWorld>& placed) {
  constexpr size_t kMostWatched = 256;
  Claims parts;
  for (const auto& [id, agent] : agents) {
    for (const KnownProcess& process : agent.processes) {
      const ProcessInfo& kind = agent.kinds[process.kind];
      if (kind.role != Role::kRank && agent.Heard())
        parts.push_back({0, 0, &agent, &process, &kind});
    }
  }
  std::ranges::stable_sort(parts, {}, [](const Holder& part) {
    const Role role = part.kind->role;
    return std::tuple(role != Role::kDriver, role > Role::kActor, BeganNs(part));
  });
  for (size_t i = 0; i < parts.size(); ++i) {
    const ProcessInfo& kind = *parts[i].kind;
    placed.push_back(
        {{.size = 1,
          .name = kind.title,
          .identity = fmt::format("part {} {}", parts[i].agent->id, parts[i].process->slot),
          .role = kind.role,
          .ray_job = RayJobOf(kind)},
         {parts[i]},
         i < kMostWatched && kind.role != Role::kRayNode});
  }
}

// A name is typed after --world, and is part of files' names.
void MakeDistinct(std::vector<PlacedWorld>& placed) {
  std::set<std::string> names = {kMainWorld};
  std::set<std::string> identities;
  std::map<std::string, int> namesakes;
  // By age, so that none is renamed when another becomes the main one.
  std::vector<PlacedWorld*> by_age;
  by_age.reserve(placed.size());
  for (PlacedWorld& one : placed) by_age.push_back(&one);
  std::ranges::stable_sort(by_age, {}, [](const PlacedWorld* one) {
    return std::pair(!one->watched, BeganNs(one->holders.front()));
  });
  for (PlacedWorld* next : by_age) {
    PlacedWorld& one = *next;
    std::string stem = one.world.name.empty() ? "unnamed" : one.world.name;
    // The process that has started a world often runs the same script.
    if (!one.world.IsPart() && stem.ends_with(".py")) stem.resize(stem.size() - 3);
    std::ranges::replace_if(
        stem,
        [](unsigned char letter) {
          return std::isalnum(letter) == 0 && letter != '.' && letter != ':';
        },
        '_');
    for (one.world.name = stem; !names.insert(one.world.name).second;)
      one.world.name = fmt::format("{}-{}", stem, ++namesakes[stem] + 1);
    const Holder& first = one.holders.front();
    if (!identities.insert(one.world.identity).second)
      one.world.identity += fmt::format(" {} {}", first.agent->id, first.process->slot);
  }
}

}  // namespace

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

std::vector<PlacedWorld> PlaceProcesses(const KnownAgents& agents) {
  std::vector<Candidate> worlds;
  for (auto& [name, claims] : GroupByWorld(agents)) {
    if (!HoldsSeveralWorlds(claims)) {
      worlds.emplace_back(std::move(claims));
      continue;
    }
    std::map<decltype(MeetingPlace({})), Claims> apart;
    for (const Holder& claim : claims) apart[MeetingPlace(claim)].push_back(claim);
    for (auto& [place, its_claims] : apart) worlds.emplace_back(std::move(its_claims));
  }
  MarkReplaced(worlds);
  std::erase_if(worlds, [](const Candidate& world) { return world.replaced && !world.living; });
  PutMainFirst(worlds);
  std::vector<PlacedWorld> placed;
  placed.reserve(worlds.size());
  int64_t now_ns = 0;
  for (const auto& [id, agent] : agents) now_ns = std::max(now_ns, agent.heard_ns);
  for (Candidate& world : worlds)
    placed.push_back(Conclude(world, placed.empty() || IsWorthWatching(world, now_ns)));
  AddParts(agents, placed);
  MakeDistinct(placed);
  return placed;
}

}  // namespace hangscope
