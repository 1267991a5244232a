#include "broker/server/fanout.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Enough for a node's stacks, so that most requests need no second round trip.
constexpr int64_t kLeastFirstCredit = 4 << 10;
constexpr int64_t kFirstCreditPerRank = 256;
// So that an agent which stalls holds only a little of the window.
constexpr int64_t kMostCredit = 1 << 20;

}  // namespace

Fanout::Fanout(Peers& peers, Roster& roster, uint64_t id, PeerId collector, Request request,
               Instant now)
    : peers_(peers),
      roster_(roster),
      id_(id),
      collector_(collector),
      collectors_id_(request.id),
      timeout_(std::chrono::milliseconds(request.timeout_ms)),
      deadline_(now + timeout_),
      patient_(request.command != kLookCommand),
      free_credit_(kWindowBytes / 2) {
  Request forwarded{id_, request.command, request.arguments, {Share()}};
  // Agents give up a little earlier, so that their better reasons arrive in time.
  forwarded.timeout_ms = Milliseconds(timeout_ - std::min<Duration>(timeout_ / 10, 500ms));
  const auto agents = std::max<int64_t>(std::ssize(request.shares), 1);
  const int64_t credit = std::max(kWindowBytes / 2 / agents, kLeastFirstCredit);
  for (Share& share : request.shares) {
    const AgentId agent = share.agent;
    const PeerId peer = roster.PeerOf(agent);
    forwarded.credit =
        std::min(std::max(credit, kFirstCreditPerRank * std::ssize(share.targets)), kMostCredit);
    forwarded.shares.front() = std::move(share);
    if (peer != kNoConnection && peers_.Send(peer, forwarded)) {
      roster.OnAsked(peer, now);
      streams_.emplace(peer, Stream{agent, forwarded.credit});
    } else {
      unfinished_.push_back({agent, {Reason::kLeftWhileAnswering}});
    }
  }
  if (Over()) SayDone();
}

void Fanout::OnReply(PeerId agent, Reply reply) {
  const auto found = streams_.find(agent);
  if (found == streams_.end()) return;
  Stream& stream = found->second;
  const int64_t size = std::ssize(reply.data.value);
  if (size > stream.credit) {
    peers_.Send(agent, Cancel{id_});
    return Close(agent, Reason::Other("its agent sent more than it was asked for"));
  }
  stream.credit -= size;
  unconfirmed_ += size;
  if (size > 0 || !reply.unanswered.empty()) {
    const Reply onward{collectors_id_, stream.agent, std::move(reply.data),
                       std::move(reply.answered), std::move(reply.unanswered)};
    if (!peers_.Send(collector_, onward)) return Abandon();
  }
  if (reply.done) return Close(agent, {});
  if (reply.starved && stream.credit == 0 && !std::exchange(stream.queued, true)) {
    // Streams under way go first, so that the collector holds few unfinished parts.
    stream.streaming ? starved_.push_front(agent) : starved_.push_back(agent);
    stream.streaming = true;
    Grant();
  }
}

void Fanout::OnCredit(int64_t bytes) {
  bytes = std::clamp<int64_t>(bytes, 0, unconfirmed_);
  unconfirmed_ -= bytes;
  free_credit_ += bytes;
  Grant();
}

void Fanout::OnDisconnect(PeerId peer) {
  if (peer == collector_) return Abandon();
  if (streams_.contains(peer)) Close(peer, Reason{Reason::kLeftWhileAnswering});
}

void Fanout::OnTime(Instant now) {
  if (now < deadline_ || Over()) return;
  for (const auto& [peer, stream] : streams_)
    unfinished_.push_back({stream.agent, {Reason::kTimedOut, "", Seconds(timeout_)}});
  Abandon();
  SayDone();
}

void Fanout::DropSilentAgents(Instant now) {
  if (patient_) return;
  const Duration waited = now - (deadline_ - timeout_);
  std::vector<PeerId> silent;
  for (const auto& [peer, stream] : streams_) {
    if (roster_.IgnoresRequests(peer)) silent.push_back(peer);
  }
  for (const PeerId peer : silent) {
    peers_.Send(peer, Cancel{id_});
    Close(peer, Reason{Reason::kSilent, "", std::floor(Seconds(waited))});
  }
}

void Fanout::Abandon() {
  for (const auto& [agent, stream] : std::exchange(streams_, {})) peers_.Send(agent, Cancel{id_});
}

void Fanout::Close(PeerId agent, std::optional<Reason> why_unfinished) {
  const Stream stream = streams_.extract(agent).mapped();
  if (why_unfinished) unfinished_.push_back({stream.agent, std::move(*why_unfinished)});
  free_credit_ += stream.credit;
  Over() ? SayDone() : Grant();
}

void Fanout::Grant() {
  while (!starved_.empty() && free_credit_ >= static_cast<int64_t>(kMaxChunkBytes)) {
    const auto stream = streams_.find(starved_.front());
    starved_.pop_front();
    if (stream == streams_.end()) continue;
    stream->second.queued = false;
    stream->second.credit = std::min(free_credit_, kMostCredit);
    free_credit_ -= stream->second.credit;
    peers_.Send(stream->first, Credit{id_, stream->second.credit});
  }
}

void Fanout::SayDone() {
  peers_.Send(collector_, Done{collectors_id_, std::move(unfinished_)});
}

}  // namespace hangscope
