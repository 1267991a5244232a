#include "broker/server/roster.h"

#include <algorithm>
#include <utility>

#include "schemas/base/error.h"

namespace hangscope {

Roster::Agent& Roster::Named(const std::string& name) {
  const auto [known, added] = ids_.try_emplace(name, last_id_ + 1);
  if (added) agents_[++last_id_].entry = {.id = known->second, .name = name};
  return agents_.at(known->second);
}

void Roster::OnHello(PeerId peer, const Hello& hello, Instant now) {
  for (const AgentEntry& entry : hello.lost) {
    if (ids_.contains(entry.name)) continue;
    Agent& lost = Named(entry.name);
    const AgentId id = lost.entry.id;
    lost.entry = entry;
    lost.entry.id = id;
    lost.entry.hearing = Hearing::kDisconnected;
    lost.version = ++version_;
  }
  Agent& agent = Named(hello.agent);
  connected_.erase(std::exchange(agent.peer, peer));
  connected_[peer] = &agent;
  most_connected_ = std::max(most_connected_, connected_.size());
  agent.entry.host = hello.host;
  agent.standby = hello.standby;
  if (hello.on_brokers_host) on_our_host_[agent.entry.id] = &agent;
  SetHearing(agent, Hearing::kHeard);
  Hear(agent, now);
  ForgetTheLongGone();
}

// Or a large job's heartbeats alone would keep the broker busy. Its changes do not wait for them,
// and a request finds its silent agents.
Duration Roster::Interval() const {
  constexpr int64_t kMostInSmallJob = 1024;
  constexpr int64_t kHeartbeatsPerSecond = 256;
  const int64_t agents = std::ssize(connected_);
  return kHeartbeatInterval * (agents <= kMostInSmallJob ? 1 : agents / kHeartbeatsPerSecond);
}

Duration Roster::OnHeartbeat(PeerId peer, Heartbeat heartbeat, Instant now) {
  Agent& agent = *connected_.at(peer);
  Hear(agent, now);
  agent.entry.clock = heartbeat.clock;
  if (auto& report = heartbeat.report) {
    if (report->status.value.size() + report->tracebacks.value.size() > kMaxReportBytes)
      throw Error("an agent's report must be under {} MiB", kMaxReportBytes >> 20);
    agent.entry.report = std::move(report);
    agent.version = ++version_;
    if (heartbeat.urgent) urgent_version_ = version_;
  }
  return Interval();
}

void Roster::OnAsked(PeerId peer, Instant now) {
  Agent& agent = *connected_.at(peer);
  if (!agent.asked) agent.asked = now;
}

void Roster::Hear(Agent& agent, Instant now) {
  constexpr std::chrono::seconds kLately(30);
  const Duration took = now - std::exchange(agent.asked, {}).value_or(now);
  if (agent.entry.hearing == Hearing::kHeard && (took > slowest_ || now > slowest_at_ + kLately)) {
    slowest_ = took;
    slowest_at_ = now;
  }
  agent.entry.heard_ns = WallNs();
  agent.silent_at = now + Interval() + kSilentAfter;
  if (agent.entry.hearing != Hearing::kHeard) SetHearing(agent, Hearing::kHeard);
}

void Roster::SetHearing(Agent& agent, Hearing hearing) {
  agent.entry.hearing = hearing;
  agent.version = ++version_;
  volunteers_.erase(agent.entry.id);
  if (hearing == Hearing::kHeard && !agent.standby.empty()) volunteers_[agent.entry.id] = &agent;
}

void Roster::OnDisconnect(PeerId peer) {
  const auto entry = connected_.extract(peer);
  if (!entry) return;
  entry.mapped()->peer = kNoConnection;
  SetHearing(*entry.mapped(), Hearing::kDisconnected);
}

void Roster::OnTime(Instant now) {
  // While answers still come in, we or the network may be what is slow.
  const Duration patience = std::max<Duration>(slowest_, kHeartbeatInterval) + kSilentAfter;
  for (const auto& [peer, agent] : connected_) {
    if (agent->entry.hearing == Hearing::kHeard &&
        (now >= agent->silent_at || (agent->asked && now >= *agent->asked + patience)))
      SetHearing(*agent, Hearing::kSilent);
  }
}

bool Roster::IgnoresRequests(PeerId peer) const {
  const auto found = connected_.find(peer);
  return found != connected_.end() && found->second->asked &&
         found->second->entry.hearing == Hearing::kSilent;
}

// A broker that is started by hand sees one set of agents after another. The last set stays.
void Roster::ForgetTheLongGone() {
  constexpr size_t kLeastKept = 64;
  const size_t kept = std::max(most_connected_, kLeastKept);
  if (agents_.size() - connected_.size() <= 2 * kept) return;
  std::vector<std::pair<uint64_t, AgentId>> gone;
  for (const auto& [id, agent] : agents_) {
    if (agent.peer == kNoConnection) gone.emplace_back(agent.version, id);
  }
  std::ranges::sort(gone);
  gone.resize(gone.size() - kept);
  for (const auto& [version, id] : gone) {
    ids_.erase(agents_.at(id).entry.name);
    on_our_host_.erase(id);
    agents_.erase(id);
  }
  forgot_at_ = ++version_;
}

PeerId Roster::PeerOf(AgentId id) const {
  const auto found = agents_.find(id);
  return found == agents_.end() ? kNoConnection : found->second.peer;
}

RosterPage Roster::Describe(const RosterQuery& query) const {
  RosterPage page{.version = version_, .whole = query.since < forgot_at_, .broker_ns = WallNs()};
  for (const auto& [id, agent] : agents_) {
    const bool changed = page.whole || agent.version > query.since;
    if (!changed && !query.clocks) continue;
    const AgentEntry& entry = agent.entry;
    page.agents.push_back({id, "", entry.host, entry.hearing, entry.heard_ns, entry.clock});
    if (changed && entry.report)
      page.agents.back().report = query.tracebacks ? *entry.report : Report{entry.report->status};
  }
  return page;
}

Roster::Standby Roster::ChooseStandby() {
  if (volunteers_.empty()) return {};
  if (!volunteers_.contains(standby_)) standby_ = volunteers_.begin()->first;
  return {volunteers_.at(standby_)->peer, volunteers_.at(standby_)->standby};
}

std::optional<Appointment> Roster::AppointmentSince(uint64_t version) const {
  const auto changed = [&](const auto& one) { return one.second->version > version; };
  if (version != 0 && std::ranges::none_of(on_our_host_, changed)) return std::nullopt;
  Appointment appointment;
  for (const auto& [id, agent] : on_our_host_) appointment.agents.push_back(agent->entry);
  return appointment;
}

}  // namespace hangscope
