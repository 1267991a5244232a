#include "collector/gather/live/placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

namespace hangscope {
namespace {

struct Candidate {
  explicit Candidate(std::vector<Holder> its_holders) : holders(std::move(its_holders)) {
    for (const Holder& holder : holders) {
      size = std::max({size, holder.InForce().size, holder.rank + 1});
      attempt = std::min(attempt, holder.incarnation);
      began_ns = std::min(began_ns, holder.BeganNs());
      first_loss_ns = std::min(first_loss_ns, holder.LostNs());
      last_loss_ns = std::max(last_loss_ns, holder.LostNs());
      living |= holder.Living();
      stated |= holder.InForce().stated;
      exited &= holder.kind->Exited();
      failed |= holder.kind->Failed();
      helpers &= holder.kind->is_helper;
    }
  }

  std::vector<Holder> holders;
  Rank size = 0;
  int32_t attempt = INT32_MAX;
  int64_t began_ns = INT64_MAX;
  int64_t first_loss_ns = INT64_MAX;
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
      latest_start[holder.agent] = std::max(latest_start[holder.agent], holder.BeganNs());
  }
  const Candidate& newest = *std::ranges::max_element(worlds, {}, &Candidate::began_ns);
  for (Candidate& world : worlds) {
    std::unordered_map<const KnownAgent*, int64_t> end;
    for (const Holder& holder : world.holders)
      end[holder.agent] = std::max({end[holder.agent], holder.LostNs(), holder.BeganNs() + 1});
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
        if (earlier.stated && !Continues(earlier, holder.InForce()))
          ++moved_on[{earlier.size, earlier.store}];
      }
    }
  }
  for (Candidate& world : worlds) {
    const Membership& its = world.holders.front().InForce();
    world.abandoned = moved_on.contains({its.size, its.store});
  }
  const bool one_goes_on = std::ranges::any_of(worlds, [](const Candidate& world) {
    return world.living && world.stated && !world.helpers && !world.replaced;
  });
  std::ranges::stable_sort(worlds, {}, [&](const Candidate& world) {
    const Membership& its = world.holders.front().InForce();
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
  const Holder& first = *std::ranges::min_element(world.holders, {}, &Holder::BeganNs);
  const auto stated =
      std::ranges::find_if(world.holders, [](const Holder& one) { return one.InForce().stated; });
  World named{
      .size = world.size,
      .store = (stated == world.holders.end() ? first : *stated).InForce().store,
      .attempt = world.attempt,
      .name = world.holders.front().kind->title,
      .identity = fmt::format("{} {}", first.InForce().size, FirstOfItsWorld(*first.kind).store),
      .ray_job = RayJobOf(*first.kind)};
  return {std::move(named), std::move(world.holders), watched};
}

// Those that ranks most depend on come first, since each part is read at every look.
void AddParts(const KnownAgents& agents, std::vector<PlacedWorld>& placed) {
  constexpr size_t kMostWatched = 256;
  std::vector<Holder> parts;
  for (const auto& [id, agent] : agents) {
    for (const KnownProcess& process : agent.processes) {
      const ProcessInfo& kind = agent.kinds[process.kind];
      if (kind.role != Role::kRank && agent.Heard())
        parts.push_back({0, 0, &agent, &process, &kind});
    }
  }
  std::ranges::stable_sort(parts, {}, [](const Holder& part) {
    const Role role = part.kind->role;
    return std::tuple(role != Role::kDriver, role > Role::kActor, part.BeganNs());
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
    return std::pair(!one->watched, one->holders.front().BeganNs());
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

std::vector<PlacedWorld> PlaceProcesses(const KnownAgents& agents) {
  std::vector<Candidate> worlds;
  for (auto& holders : HoldersByWorld(agents)) worlds.emplace_back(std::move(holders));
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
