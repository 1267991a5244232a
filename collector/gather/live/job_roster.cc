#include "collector/gather/live/job_roster.h"

#include <algorithm>
#include <cmath>

#include "schemas/base/compression.h"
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
  }
  version_ = page.version;
}

const PlacedWorld& JobRoster::Main() const {
  static const PlacedWorld kNone;
  return worlds_.empty() ? kNone : worlds_.front();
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
  const RankSet world = RankSet::FirstN(WorldSize());
  const RankSet wanted = world.empty() ? world : ranks.value_or(world);
  if (const RankSet unknown = wanted - world; !unknown.empty())
    throw Error("the job has no {}: choose --ranks within {}", unknown.Label(), world.Brief());
  Plan plan;
  ShareList shares;
  RankSet held;
  for (const Holder& holder : Main().holders) {
    if (!wanted.Contains(holder.rank)) continue;
    held.Add(holder.rank);
    if (const auto reason = WhyUnreachable(holder, exited_too)) {
      AddUnanswered(plan.unreachable, {holder.rank}, *reason);
    } else {
      shares.Of(holder.agent->id).push_back({holder.process->slot, holder.rank});
    }
  }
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
  for (const auto& [world, identity, holders] : worlds_) {
    if (first + world.size > kRankLimit) break;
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
  return DirectoryOf(Main(), ranks);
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
  const std::vector<Holder>& holders = Main().holders;
  for (auto first = holders.begin(); first != holders.end();) {
    PlacedRank& placed =
        directory.emplace_hint(directory.end(), first->rank, Place(*first))->second;
    for (++first; first != holders.end() && Follows(*first, first[-1]); ++first)
      placed.next_pids.push_back(first->process->pid);
  }
  return directory;
}

PlacedRank JobRoster::Place(const Holder& holder) const {
  const KnownAgent& agent = *holder.agent;
  return {holder.Info(), agent.host, std::max<int64_t>(broker_ns_ - agent.heard_ns, 0) / 1'000'000,
          agent.clock};
}

std::vector<StackGroup> JobRoster::Tracebacks() const {
  std::map<const Traceback*, RankSet> ranks;
  for (const Holder& holder : Main().holders) {
    for (const Traceback& traceback : holder.agent->tracebacks) {
      if (std::ranges::count(traceback.slots, holder.process->slot) > 0)
        ranks[&traceback].Add(holder.rank);
    }
  }
  StackMerger merger;
  for (const auto& [traceback, its_ranks] : ranks) merger.Add({its_ranks, traceback->frames});
  return merger.Groups();
}

Pulse JobRoster::TakePulse() const {
  Pulse pulse{.job = job_,
              .world_size = WorldSize(),
              .attempt = Main().world.attempt,
              .world = Main().identity};
  for (const auto& [rank, incarnation, agent, process, kind, rival] : Main().holders) {
    pulse.Add(rank, *kind, process->idle, agent->Heard());
    if (kind->Failed()) {
      pulse.first_failure_ns =
          std::min(pulse.first_failure_ns, kind->ending->cause_ns - agent->clock.offset_ns);
    }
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
