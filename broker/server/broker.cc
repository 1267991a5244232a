#include "broker/server/broker.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"

namespace hangscope {

using namespace std::chrono_literals;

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
    // Once only: this may be the job's own stderr. `hangscope status` shows the count.
    if (++malformed_messages_ == 1) spdlog::warn("dropped a {}", explained.what());
    throw Error(explained);
  }
}

void Broker::OnDisconnect(PeerId peer) {
  if (roster_.IsAgent(peer)) spdlog::info("an agent left");
  roster_.OnDisconnect(peer);
  collectors_.erase(peer);
  waiting_.erase(peer);
  for (auto& [id, fanout] : fanouts_) fanout.OnDisconnect(peer);
}

Instant Broker::OnTime(Instant now) {
  for (auto& [id, fanout] : fanouts_) fanout.OnTime(now);
  if (now >= next_roll_call_) {
    roster_.OnTime(now);
    for (auto& [id, fanout] : fanouts_) fanout.DropSilentAgents(now);
    next_roll_call_ = now + kHeartbeatInterval;
  }
  std::erase_if(fanouts_, [](const auto& entry) { return entry.second.Over(); });
  BriefStandby();
  Instant next = roster_.ConnectedAgents() == 0 ? Instant::max() : next_roll_call_;
  for (auto it = waiting_.begin(); it != waiting_.end();) {
    if (const Instant due = Due(it++->second); now < due) {
      next = std::min(next, due);
    } else {
      const auto over = waiting_.extract(std::prev(it));
      SendRoster(over.key(), over.mapped().query, now);
    }
  }
  for (const auto& [id, fanout] : fanouts_) next = std::min(next, fanout.Deadline());
  return next;
}

// Each answer costs its subscriber a pass over the job, but a dying rank waits for the watchdog.
Instant Broker::Due(const Waiting& waiting) const {
  if (roster_.UrgentVersion() > waiting.query.since) return waiting.asked + 20ms;
  return waiting.asked + (roster_.Version() > waiting.query.since ? 200ms : kHeartbeatInterval);
}

void Broker::BriefStandby() {
  if (options_.run.empty()) return;
  const PeerId before = std::exchange(standby_, roster_.ChooseStandby()).peer;
  if (standby_.peer != before) standbys_version_ = 0;
  if (standby_.peer == kNoConnection) return;
  if (const auto news =
          roster_.AppointmentSince(std::exchange(standbys_version_, roster_.Version())))
    peers_.Send(standby_.peer, *news);
}

void Broker::Dispatch(PeerId peer, Message message, Instant now) {
  if (roster_.IsAgent(peer)) return FromAgent(peer, message, now);
  if (collectors_.contains(peer)) return FromCollector(peer, message, now);
  const auto* hello = std::get_if<Hello>(&message);
  if (hello == nullptr) throw Error("the first message must be a hello");
  if (closed_ && hello->role == kAgentRole && hello->run.empty()) {
    peers_.Send(peer, Refusal{"its run has ended", true});
    return;
  }
  Admit(peer, *hello, now);
  peers_.Send(peer, Welcome{hello->sent_ns, WallNs(), options_.run});
}

void Broker::Admit(PeerId peer, const Hello& hello, Instant now) {
  if (hello.release != Version()) {
    throw Error("the broker is hangscope {}, not {}: use one version of hangscope on every host",
                Version(), Printable(hello.release));
  }
  if (hello.role == kCollectorRole) {
    collectors_.insert(peer);
    return;
  }
  if (hello.role != kAgentRole || hello.job.empty() || hello.agent.empty()) {
    throw Error("a hello needs the role 'collector', or 'agent' with a job and an agent id");
  }
  CheckJobAndRun(hello);
  roster_.OnHello(peer, hello, now);
  spdlog::info("an agent on {} joined", Printable(hello.host));
}

void Broker::CheckJobAndRun(const Hello& hello) {
  if (options_.job.empty()) options_.job = hello.job;
  if (hello.job != options_.job && (options_.only_by_name || !hello.any_job)) {
    throw Error(
        "it serves job '{}', not '{}'; give this job its own --broker HOST:PORT or, if they are "
        "one job, the same HANGSCOPE_JOB on every node",
        options_.job, hello.job);
  }
  if (!hello.run.empty() && !options_.run.empty() && hello.run != options_.run)
    throw Error("the job has been started again, and the ranks here are left from the run before");
}

void Broker::FromAgent(PeerId peer, Message& message, Instant now) {
  if (auto* heartbeat = std::get_if<Heartbeat>(&message)) {
    const int64_t sent_ns = heartbeat->sent_ns;
    const Duration interval = roster_.OnHeartbeat(peer, std::move(*heartbeat), now);
    peers_.Send(peer, HeartbeatEcho{sent_ns, WallNs(), Milliseconds(interval), standby_.address});
  } else if (auto* reply = std::get_if<Reply>(&message)) {
    roster_.OnReply(peer, now);
    const auto fanout = fanouts_.find(reply->id);
    if (fanout != fanouts_.end()) fanout->second.OnReply(peer, std::move(*reply));
  }
}

void Broker::FromCollector(PeerId peer, Message& message, Instant now) {
  if (const auto* query = std::get_if<RosterQuery>(&message)) {
    if (!query->wait) return SendRoster(peer, *query, now);
    waiting_[peer] = {*query, now};
  } else if (auto* request = std::get_if<Request>(&message)) {
    Start(peer, std::move(*request), now);
  } else if (const auto* credit = std::get_if<Credit>(&message)) {
    if (Fanout* fanout = Find(peer, credit->id)) fanout->OnCredit(credit->bytes);
  } else if (const auto* cancel = std::get_if<Cancel>(&message)) {
    if (Fanout* fanout = Find(peer, cancel->id)) fanout->Abandon();
  }
}

void Broker::SendRoster(PeerId peer, const RosterQuery& query, Instant now) {
  constexpr size_t kBytesPerPage = 1 << 20;
  constexpr size_t kBytesPerEntry = 64;
  roster_.OnTime(now);
  RosterPage last = roster_.Describe(query);
  RosterPage page{.more = true};
  size_t bytes = 0;
  for (AgentEntry& agent : last.agents) {
    bytes += kBytesPerEntry + agent.host.size();
    if (agent.report)
      bytes += agent.report->status.value.size() + agent.report->tracebacks.value.size();
    page.agents.push_back(std::move(agent));
    if (bytes < kBytesPerPage) continue;
    if (!peers_.Send(peer, page)) return;
    page.agents.clear();
    bytes = 0;
  }
  last.agents = std::move(page.agents);
  last.job = options_.job;
  last.malformed_messages = malformed_messages_;
  peers_.Send(peer, last);
}

void Broker::Start(PeerId peer, Request request, Instant now) {
  if (request.timeout_ms <= 0 || request.timeout_ms > Milliseconds(kMaxRequestTimeout)) {
    throw Error("a request's timeout must be above 0 and at most {} s", kMaxRequestTimeout.count());
  }
  if (request.command.size() + request.arguments.value.size() > kMaxArgumentBytes) {
    throw Error("a request's arguments must be under {} bytes", kMaxArgumentBytes);
  }
  if (fanouts_.size() >= kMaxRequestsInFlight) {
    throw Error("the broker is busy with {} other requests: try again", fanouts_.size());
  }
  ++last_id_;
  fanouts_.emplace(last_id_, Fanout(peers_, roster_, last_id_, peer, std::move(request), now));
}

Fanout* Broker::Find(PeerId collector, uint64_t id) {
  for (auto& [own_id, fanout] : fanouts_) {
    if (fanout.IsFor(collector, id)) return &fanout;
  }
  return nullptr;
}

}  // namespace hangscope
