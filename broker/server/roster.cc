#include "broker/server/roster.h"

#include <algorithm>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

bool Exited(const RankInfo& info) {
  return info.state == RankState::kExited;
}

}  // namespace

void Roster::OnHello(PeerId peer, const Hello& hello, Instant now) {
  Agent& agent = agents_[hello.agent];
  connected_.erase(agent.peer);
  connected_[peer] = &agent;
  agent.id = hello.agent;
  agent.peer = peer;
  agent.host = hello.host;
  agent.last_heard = now;
  // A restarted agent knows nothing of earlier exits, so those stay.
  RankSet unconfirmed;
  for (const Rank rank : agent.ranks.ToVector()) {
    if (!Exited(claims_.at(rank).front().info)) unconfirmed.Add(rank);
  }
  for (const RankInfo& info : hello.ranks) {
    Update(agent, info);
    unconfirmed = unconfirmed - RankSet{info.rank};
  }
  Withdraw(agent, unconfirmed);
}

Duration Roster::OnHeartbeat(PeerId peer, const Heartbeat& heartbeat, Instant now) {
  // Or a large job's heartbeats alone would keep the broker busy. Changes still come at once.
  constexpr int64_t kMostPerInterval = 1024;
  Agent& agent = *connected_.at(peer);
  agent.last_heard = now;
  agent.clock = heartbeat.clock;
  Withdraw(agent, heartbeat.withdrawn);
  for (const RankInfo& info : heartbeat.changed) Update(agent, info);
  return agent.interval =
             kHeartbeatInterval * (1 + (std::ssize(connected_) - 1) / kMostPerInterval);
}

void Roster::OnDisconnect(PeerId peer) {
  const auto entry = connected_.extract(peer);
  if (!entry) return;
  Agent& agent = *entry.mapped();
  RankSet contested;
  for (const Rank rank : agent.ranks.ToVector()) {
    if (claims_.at(rank).size() > 1) contested.Add(rank);
  }
  Withdraw(agent, contested);
  agent.peer = kNoConnection;
  ForgetIfIdle(agent);
}

void Roster::Update(Agent& agent, RankInfo info) {
  if (info.world_size > kRankLimit) throw Error("a world of {} is too large", info.world_size);
  agent.ranks.Add(info.rank);
  std::vector<Claim>& claims = claims_[info.rank];
  std::erase_if(claims, [&](const Claim& old) {
    const bool mine = old.agent == &agent;
    const bool same = mine && old.info.pid == info.pid && old.info.start_ticks == info.start_ticks;
    const bool gone = Exited(old.info) || old.agent->peer == kNoConnection;
    if (!mine && !gone) return false;
    info.incarnation =
        std::max(info.incarnation,
                 old.info.incarnation + (gone && !same && (!mine || old.info.joined) ? 1 : 0));
    if (!mine) Release(*old.agent, info.rank);
    return true;
  });
  // The rank has moved to another agent, which said so first.
  if (Exited(info) && !claims.empty()) {
    for (Claim& successor : claims) {
      successor.info.incarnation = std::max(successor.info.incarnation, info.incarnation + 1);
    }
    return Release(agent, info.rank);
  }
  claims.push_back({&agent, info});
  // The last is the one in force: a process that has joined beats one that only has the variable.
  std::ranges::stable_sort(claims, {}, [](const Claim& claim) { return claim.info.joined; });
}

void Roster::Withdraw(Agent& agent, const RankSet& ranks) {
  for (const Rank rank : (ranks & agent.ranks).ToVector()) {
    std::erase_if(claims_.at(rank), [&](const Claim& claim) { return claim.agent == &agent; });
    if (claims_.at(rank).empty()) claims_.erase(rank);
    Release(agent, rank);
  }
}

void Roster::Release(Agent& agent, Rank rank) {
  agent.ranks = agent.ranks - RankSet{rank};
  ForgetIfIdle(agent);
}

void Roster::ForgetIfIdle(const Agent& agent) {
  if (agent.peer == kNoConnection && agent.ranks.empty()) agents_.erase(std::string(agent.id));
}

// An elastic job can come back smaller, so the living have the say.
Rank Roster::WorldSize() const {
  Rank of_living = 0;
  Rank of_exited = 0;
  for (const auto& [rank, claims] : claims_) {
    const RankInfo& info = claims.back().info;
    Rank& size = Exited(info) ? of_exited : of_living;
    size = std::max({size, info.world_size, rank + 1});
  }
  return of_living > 0 ? of_living : of_exited;
}

RankSet Roster::Select(const std::optional<RankSet>& ranks) const {
  RankSet world = RankSet::FirstN(WorldSize());
  if (!ranks || world.empty()) return world;
  const RankSet unknown = *ranks - world;
  if (!unknown.empty()) {
    throw Error("the job has no {}: choose --ranks within {}", unknown.Label(), world.Brief());
  }
  return *ranks;
}

Roster::Plan Roster::PlanFor(const std::optional<RankSet>& ranks, Instant now,
                             bool exited_too) const {
  Plan plan;
  const RankSet wanted = Select(ranks);
  RankSet claimed;
  for (const auto& [rank, claims] : claims_) {
    if (!wanted.Contains(rank)) continue;
    claimed.Add(rank);
    const auto& [agent, info] = claims.back();
    const auto quiet = std::chrono::floor<std::chrono::seconds>(now - agent->last_heard);
    std::string reason;
    if (claims.size() > 1 && claims.end()[-2].info.joined == info.joined) {
      reason = fmt::format("processes on {} and on {} both claim it", claims.front().agent->host,
                           agent->host);
    } else if (Exited(info) && !(exited_too && agent->Heard(now))) {
      reason = "the process has exited";
    } else if (agent->peer == kNoConnection) {
      reason = fmt::format("its agent disconnected, last heard {} s ago", quiet.count());
    } else if (!agent->Heard(now)) {
      reason = fmt::format("host silent for {} s", quiet.count());
    } else {
      plan.ranks_by_agent[agent->peer].Add(rank);
      continue;
    }
    AddUnanswered(plan.unreachable, {rank}, reason);
  }
  AddUnanswered(plan.unreachable, wanted - claimed,
                "no agent reports it: it has not started, has ended, or cannot reach this broker");
  return plan;
}

Pulse Roster::TakePulse(Instant now) const {
  Pulse pulse{.world_size = WorldSize()};
  for (const auto& [rank, claims] : claims_) {
    if (rank >= pulse.world_size) break;
    const auto& [agent, info] = claims.back();
    pulse.attempt = rank == claims_.begin()->first ? info.incarnation
                                                   : std::min(pulse.attempt, info.incarnation);
    pulse.asked_to_end |= info.asked_to_end;
    if (info.Failed()) pulse.failed.Add(rank);
    if (Exited(info)) {
      pulse.exited.Add(rank);
    } else if (!agent->Heard(now)) {
      pulse.unheard.Add(rank);
      continue;
    }
    if (info.state == RankState::kStopped) pulse.stopped.Add(rank);
    if (info.pausing && info.state == RankState::kAlive) pulse.pausing.Add(rank);
    (info.idle || info.state != RankState::kAlive ? pulse.idle : pulse.moving).Add(rank);
  }
  return pulse;
}

RosterPage Roster::Describe(const std::optional<RankSet>& ranks, Instant now) const {
  RosterPage page{.world_size = WorldSize(), .unreachable = PlanFor(ranks, now).unreachable};
  std::unordered_map<const Agent*, size_t> positions;
  const auto status_of = [&](const Agent* agent) -> AgentStatus& {
    const auto [entry, added] = positions.emplace(agent, page.agents.size());
    if (added) {
      page.agents.push_back({agent->host, agent->peer != kNoConnection,
                             Milliseconds(now - agent->last_heard), agent->clock});
    }
    return page.agents[entry->second];
  };
  for (const auto& [rank, claims] : claims_) {
    if (rank >= page.world_size || (ranks && !ranks->Contains(rank))) continue;
    status_of(claims.back().agent).ranks.push_back(claims.back().info);
  }
  if (!ranks) {
    for (const auto& [peer, agent] : connected_) status_of(agent);
  }
  return page;
}

}  // namespace hangscope
