#include "broker/server/broker.h"

#include <spdlog/spdlog.h>

#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"

namespace hangscope {

void Broker::OnMessage(PeerId peer, std::string_view bytes, Instant now) {
  try {
    Dispatch(peer, Read(bytes), now);
  } catch (const Error& error) {
    peers_.Send(peer, Refusal{error.what()});
  }
  std::erase_if(fanouts_, [](const auto& entry) { return entry.second.Over(); });
}

Message Broker::Read(std::string_view bytes) {
  try {
    return DecodeMessage(bytes);
  } catch (const Error& error) {
    const Error explained("{}; use one version of hangscope on every host", error.what());
    // Once only: this may be the job's own stderr. `collector status` shows the count.
    if (++malformed_messages_ == 1) spdlog::warn("dropped a {}", explained.what());
    throw Error(explained);
  }
}

void Broker::OnDisconnect(PeerId peer) {
  if (roster_.IsAgent(peer)) spdlog::info("an agent left");
  roster_.OnDisconnect(peer);
  collectors_.erase(peer);
  subscribers_.erase(peer);
  for (auto& [id, fanout] : fanouts_) fanout.OnDisconnect(peer);
}

Instant Broker::OnTime(Instant now) {
  for (auto& [id, fanout] : fanouts_) fanout.OnTime(now);
  std::erase_if(fanouts_, [](const auto& entry) { return entry.second.Over(); });
  if (!subscribers_.empty() && now >= next_pulse_) {
    Pulse pulse = roster_.TakePulse(now);
    pulse.job = job_;
    for (const PeerId peer : std::vector(subscribers_.begin(), subscribers_.end()))
      peers_.Send(peer, pulse);
    last_pulse_ = now;
    next_pulse_ = now + kHeartbeatInterval;
  }
  Instant next = subscribers_.empty() ? Instant::max() : next_pulse_;
  for (const auto& [id, fanout] : fanouts_) next = std::min(next, fanout.Deadline());
  return next;
}

void Broker::Dispatch(PeerId peer, Message message, Instant now) {
  if (roster_.IsAgent(peer)) return FromAgent(peer, message, now);
  if (collectors_.contains(peer)) return FromCollector(peer, message, now);
  const auto* hello = std::get_if<Hello>(&message);
  if (hello == nullptr) throw Error("the first message must be a hello");
  Admit(peer, *hello, now);
  peers_.Send(peer, Welcome{hello->sent_ns, WallNs()});
}

void Broker::Admit(PeerId peer, const Hello& hello, Instant now) {
  if (hello.role == kCollectorRole) {
    collectors_.insert(peer);
    return;
  }
  if (hello.role != kAgentRole || hello.job.empty() || hello.agent.empty()) {
    throw Error("a hello needs the role 'collector', or 'agent' with a job and an agent id");
  }
  if (job_.empty()) job_ = hello.job;
  if (hello.job != job_) {
    throw Error(
        "it serves job '{}', not '{}'; give this job its own --broker HOST:PORT or, if they are "
        "one job, the same HANGSCOPE_JOB on every node",
        job_, hello.job);
  }
  roster_.OnHello(peer, hello, now);
  spdlog::info("an agent on {} joined", Printable(hello.host));
}

void Broker::FromAgent(PeerId peer, Message& message, Instant now) {
  if (const auto* heartbeat = std::get_if<Heartbeat>(&message)) {
    const Duration interval = roster_.OnHeartbeat(peer, *heartbeat, now);
    peers_.Send(peer, HeartbeatEcho{heartbeat->sent_ns, WallNs(), Milliseconds(interval)});
    // A pulse costs a pass over the roster, but a dying rank waits for the watchdog.
    for (const RankInfo& info : heartbeat->changed)
      next_pulse_ =
          std::min(next_pulse_, last_pulse_ + std::chrono::milliseconds(info.Failed() ? 20 : 200));
  } else if (auto* reply = std::get_if<Reply>(&message)) {
    const auto fanout = fanouts_.find(reply->id);
    if (fanout != fanouts_.end()) fanout->second.OnReply(peer, std::move(*reply));
  }
}

void Broker::FromCollector(PeerId peer, const Message& message, Instant now) {
  if (const auto* query = std::get_if<RosterQuery>(&message)) {
    SendRoster(peer, *query, now);
  } else if (const auto* subscribe = std::get_if<Subscribe>(&message)) {
    subscribers_.erase(peer);
    if (subscribe->pulses) subscribers_.insert(peer);
    next_pulse_ = now;
  } else if (const auto* request = std::get_if<Request>(&message)) {
    Start(peer, *request, now);
  } else if (const auto* credit = std::get_if<Credit>(&message)) {
    if (Fanout* fanout = Find(peer, credit->id)) fanout->OnCredit(credit->bytes);
  } else if (const auto* cancel = std::get_if<Cancel>(&message)) {
    if (Fanout* fanout = Find(peer, cancel->id)) fanout->Abandon();
  }
}

void Broker::SendRoster(PeerId peer, const RosterQuery& query, Instant now) {
  constexpr size_t kRowsPerPage = 4096;
  RosterPage last = roster_.Describe(query.ranks, now);
  RosterPage page{.more = true};
  size_t rows = 0;
  for (AgentStatus& agent : last.agents) {
    rows += 1 + agent.ranks.size();
    page.agents.push_back(std::move(agent));
    if (rows < kRowsPerPage) continue;
    if (!peers_.Send(peer, page)) return;
    page.agents.clear();
    rows = 0;
  }
  last.agents = std::move(page.agents);
  last.job = job_;
  last.malformed_messages = malformed_messages_;
  peers_.Send(peer, last);
}

void Broker::Start(PeerId peer, const Request& request, Instant now) {
  if (request.timeout_ms <= 0 || request.timeout_ms > Milliseconds(kMaxRequestTimeout)) {
    throw Error("a request's timeout must be above 0 and at most {} s", kMaxRequestTimeout.count());
  }
  if (request.command.size() + request.arguments.value.size() > kMaxArgumentBytes) {
    throw Error("a request's arguments must be under {} bytes", kMaxArgumentBytes);
  }
  if (fanouts_.size() >= kMaxRequestsInFlight) {
    throw Error("the broker is busy with {} other requests: try again", fanouts_.size());
  }
  Roster::Plan plan = roster_.PlanFor(request.ranks, now, request.exited_too);
  if (plan.ranks_by_agent.empty() && plan.unreachable.empty()) {
    throw Error(
        "the job has no ranks yet: try again once a process has RANK set or has joined a process "
        "group");
  }
  ++last_id_;
  fanouts_.try_emplace(last_id_, peers_, last_id_, peer, request, std::move(plan), now);
}

Fanout* Broker::Find(PeerId collector, uint64_t id) {
  for (auto& [own_id, fanout] : fanouts_) {
    if (fanout.IsFor(collector, id)) return &fanout;
  }
  return nullptr;
}

}  // namespace hangscope
