#include "collector/gather/live/job_roster.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "schemas/base/compression.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

class ShareList {
 public:
  std::vector<Target>& Of(AgentId agent) {
    if (shares_.empty() || shares_[last_].agent != agent) {
      last_ = places_.try_emplace(agent, shares_.size()).first->second;
      if (last_ == shares_.size()) shares_.push_back({agent});
    }
    return shares_[last_].targets;
  }
  std::vector<Share> Take() { return std::move(shares_); }

 private:
  std::vector<Share> shares_;
  std::map<AgentId, size_t> places_;
  size_t last_ = 0;
};

// Returns whether its claims have changed.
bool Open(const Report& report, KnownAgent& agent) try {
  auto [processes, addresses] = Decode<AgentStatus>(report.status.value);
  agent.addresses = std::move(addresses);
  if (!report.tracebacks.value.empty())
    agent.tracebacks =
        Decode<std::vector<Traceback>>(Decompress(report.tracebacks.value, kMaxPartBytes));
  return agent.SetProcesses(std::move(processes));
} catch (const Error&) {
  return agent.SetProcesses({});  // Its ranks then show as unreported.
}

bool Follows(const Holder& holder, const Holder& before) {
  return holder.rank == before.rank + 1 && holder.kind == before.kind &&
         holder.incarnation == before.incarnation && holder.process->idle == before.process->idle &&
         holder.kind->state == ProcessState::kAlive && !holder.kind->ending;
}

}  // namespace

void JobRoster::Apply(const RosterPage& page) {
  job_ = page.job;
  broker_ns_ = page.broker_ns;
  malformed_messages_ = page.malformed_messages;
  bool claims_changed = page.whole;
  if (page.whole) {
    std::erase_if(agents_, [&](const auto& known) {
      return !std::ranges::binary_search(page.agents, known.first, {}, &AgentEntry::id);
    });
  }
  for (const AgentEntry& entry : page.agents) {
    KnownAgent& agent = agents_[entry.id];
    claims_changed |= agent.hearing != entry.hearing || agent.host != entry.host;
    agent.id = entry.id;
    agent.host = entry.host;
    agent.hearing = entry.hearing;
    agent.heard_ns = entry.heard_ns;
    agent.clock = entry.clock;
    if (entry.report) claims_changed |= Open(*entry.report, agent);
  }
  if (claims_changed) {
    worlds_.clear();  // First, which halves the peak.
    worlds_ = PlaceProcesses(agents_);
    Number();
  }
  version_ = page.version;
}

void JobRoster::Number() {
  holders_.clear();
  // The ranks of a world on its own mean the same whatever becomes of it.
  if (held_ && numbering_.size() > 1) {
    for (const World& world : numbering_) {
      const auto now = std::ranges::find_if(worlds_, [&](const PlacedWorld& one) {
        return one.world.identity == world.identity && one.world.size <= world.size;
      });
      holders_.push_back(now == worlds_.end() ? std::span<const Holder>() : now->holders);
    }
    return;
  }
  numbering_.clear();
  const auto add = [&](const PlacedWorld& placed) {
    const Rank first = ProcessCount(numbering_);
    if (placed.world.size > kRankLimit - first) return;
    numbering_.emplace_back(placed.world).first = first;
    holders_.emplace_back(placed.holders);
  };
  const auto chosen = std::ranges::find_if(worlds_, [&](const PlacedWorld& one) {
    return scope_.world == kMainWorld ? !one.world.IsPart() : one.world.name == scope_.world;
  });
  if (chosen == worlds_.end()) return;
  if (!scope_.others || !chosen->world.IsPart()) add(*chosen);
  for (const PlacedWorld& placed : worlds_) {
    if (scope_.others && placed.watched && (&placed != &*chosen || placed.world.IsPart()))
      add(placed);
  }
}

void JobRoster::RequireChosenWorld() const {
  constexpr size_t kMostListed = 16;
  std::vector<std::string> names;
  for (const PlacedWorld& placed : worlds_) {
    if (placed.world.name == scope_.world) return;
    if (names.size() < kMostListed && placed.watched) names.push_back(placed.world.name);
  }
  if (scope_.world != kMainWorld && !names.empty())
    throw Error("the job has no world '{}': choose --world from {}", scope_.world,
                Join(names, ", "));
}

void JobRoster::HoldNumbering(bool held) {
  held_ = held;
  Number();
}

bool JobRoster::HasEveryRank() const {
  size_t held = 0;
  for (const auto& holders : holders_) held += holders.size();
  return held > 0 && std::cmp_equal(held, ProcessCount(numbering_));
}

void JobRoster::ForEachHolder(const std::function<void(Rank, const Holder&)>& visit) const {
  for (size_t i = 0; i < holders_.size(); ++i) {
    for (const Holder& holder : holders_[i]) visit(numbering_[i].first + holder.rank, holder);
  }
}

const Holder* JobRoster::HolderOf(Rank number) const {
  const World* world = WorldOf(numbering_, number);
  if (world == nullptr) return nullptr;
  const std::span<const Holder> holders = holders_[world - numbering_.data()];
  const auto found = std::ranges::lower_bound(holders, number - world->first, {}, &Holder::rank);
  return found == holders.end() || found->rank != number - world->first ? nullptr : &*found;
}

std::optional<Reason> JobRoster::WhyUnreachable(const Holder& holder, bool exited_too) const {
  const KnownAgent& agent = *holder.agent;
  if (holder.rival != nullptr)
    return Reason{Reason::kContested, agent.host + " and on " + holder.rival->host};
  if (holder.kind->Exited() && !(exited_too && agent.Heard())) return Reason{Reason::kExited};
  if (agent.Heard()) return std::nullopt;
  return Reason{agent.hearing == Hearing::kSilent ? Reason::kSilent : Reason::kDisconnected, "",
                std::floor(static_cast<double>(broker_ns_ - agent.heard_ns) / 1e9)};
}

JobRoster::Plan JobRoster::PlanFor(const std::optional<RankSet>& ranks, bool exited_too) const {
  const RankSet world = RankSet::FirstN(ProcessCount(numbering_));
  const RankSet wanted = world.empty() ? world : ranks.value_or(world);
  if (const RankSet unknown = wanted - world; !unknown.empty())
    throw Error("the job has no {}: choose --ranks within {}", unknown.Label(), world.Brief());
  Plan plan;
  ShareList shares;
  RankSet held;
  ForEachHolder([&](Rank number, const Holder& holder) {
    if (!wanted.Contains(number)) return;
    held.Add(number);
    if (const auto reason = WhyUnreachable(holder, exited_too)) {
      AddUnanswered(plan.unreachable, {number}, *reason);
    } else {
      shares.Of(holder.agent->id).push_back({holder.process->slot, number});
    }
  });
  AddUnanswered(plan.unreachable, wanted - held, {Reason::kUnreported});
  plan.shares = shares.Take();
  return plan;
}

std::vector<Share> JobRoster::SharesOfAll() const {
  ShareList shares;
  for (const auto& [id, agent] : agents_) {
    if (agent.Heard()) shares.Of(id);
  }
  int64_t first = 0;
  for (const auto& [world, holders, watched] : worlds_) {
    if (world.IsPart() || first + world.size > kRankLimit) break;
    for (const Holder& holder : holders) {
      if (WhyUnreachable(holder, false)) continue;
      shares.Of(holder.agent->id)
          .push_back({holder.process->slot, static_cast<Rank>(first + holder.rank)});
    }
    first += world.size;
  }
  return shares.Take();
}

RankDirectory JobRoster::Directory(const std::optional<RankSet>& ranks) const {
  RankDirectory directory;
  ForEachHolder([&](Rank number, const Holder& holder) {
    if (!ranks || ranks->Contains(number))
      directory.emplace_hint(directory.end(), number, Place(holder));
  });
  return directory;
}

RankDirectory JobRoster::DirectoryOf(const PlacedWorld& world,
                                     const std::optional<RankSet>& ranks) const {
  RankDirectory directory;
  for (const Holder& holder : world.holders) {
    if (!ranks || ranks->Contains(holder.rank))
      directory.emplace_hint(directory.end(), holder.rank, Place(holder));
  }
  return directory;
}

RankDirectory JobRoster::CompactDirectory() const {
  RankDirectory directory;
  const Holder* before = nullptr;
  ForEachHolder([&](Rank number, const Holder& holder) {
    if (before != nullptr && &holder == before + 1 && Follows(holder, *before)) {
      directory.rbegin()->second.next_pids.push_back(holder.process->pid);
    } else {
      directory.emplace_hint(directory.end(), number, Place(holder));
    }
    before = &holder;
  });
  return directory;
}

PlacedRank JobRoster::Place(const Holder& holder) const {
  const KnownAgent& agent = *holder.agent;
  return {holder.Info(), agent.host, std::max<int64_t>(broker_ns_ - agent.heard_ns, 0) / 1'000'000,
          agent.clock};
}

std::vector<StackGroup> JobRoster::Tracebacks() const {
  std::map<const Traceback*, RankSet> ranks;
  ForEachHolder([&](Rank number, const Holder& holder) {
    for (const Traceback& traceback : holder.agent->tracebacks) {
      if (std::ranges::count(traceback.slots, holder.process->slot) > 0)
        ranks[&traceback].Add(number);
    }
  });
  StackMerger merger;
  for (const auto& [traceback, its_ranks] : ranks) merger.Add({its_ranks, traceback->frames});
  return merger.Groups();
}

Pulse JobRoster::TakePulse() const {
  Pulse pulse{.job = job_, .world_size = WorldSize(), .worlds = numbering_};
  ForEachHolder([&](Rank number, const Holder& holder) {
    const ProcessInfo& kind = *holder.kind;
    if (kind.role != Role::kRank) return;
    pulse.Add(number, kind, holder.process->idle, holder.agent->Heard());
    if (kind.Failed()) {
      pulse.first_failure_ns =
          std::min(pulse.first_failure_ns, kind.ending->cause_ns - holder.agent->clock.offset_ns);
    }
  });
  for (const PlacedWorld& placed : worlds_) {
    pulse.has_ray_driver |= placed.world.role == Role::kDriver;
    pulse.has_ray_node |= placed.world.role == Role::kRayNode;
  }
  return pulse;
}

std::optional<Pulse> PulseFeed::Next(Instant wake, std::span<const int> wake_on) {
  const auto page = session_.AwaitRoster(
      {.since = roster_.Version(), .wait = roster_.Version() > 0}, wake, wake_on);
  if (!page) return std::nullopt;
  const uint64_t before = roster_.Version();
  roster_.Apply(*page);
  if (page->version != before) last_ = roster_.TakePulse();
  return last_;
}

}  // namespace hangscope
