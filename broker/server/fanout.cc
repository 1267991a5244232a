#include "broker/server/fanout.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Enough for a node's stacks, so that most requests need no second round trip.
constexpr int64_t kLeastFirstCredit = 4 << 10;
// So that an agent which stalls holds only a little of the window.
constexpr int64_t kMostCredit = 1 << 20;

}  // namespace

Fanout::Fanout(Peers& peers, uint64_t id, PeerId collector, const Request& request,
               Roster::Plan plan, Instant now)
    : peers_(peers),
      id_(id),
      collector_(collector),
      collectors_id_(request.id),
      timeout_(std::chrono::milliseconds(request.timeout_ms)),
      deadline_(now + timeout_),
      unanswered_(std::move(plan.unreachable)),
      free_credit_(kWindowBytes / 2) {
  Request forwarded{id_, request.command, request.arguments};
  // Agents give up a little earlier, so that their better reasons arrive in time.
  forwarded.timeout_ms = Milliseconds(timeout_ - std::min<Duration>(timeout_ / 10, 500ms));
  const auto agents = std::max<int64_t>(std::ssize(plan.ranks_by_agent), 1);
  forwarded.credit = std::clamp(kWindowBytes / 2 / agents, kLeastFirstCredit, kMostCredit);
  for (auto& [agent, ranks] : plan.ranks_by_agent) {
    forwarded.ranks = ranks;
    if (peers_.Send(agent, forwarded)) {
      shares_.emplace(agent, Share{std::move(ranks), forwarded.credit});
    } else {
      AddUnanswered(unanswered_, ranks, "its agent cannot be reached");
    }
  }
  if (Over()) SayDone();
}

void Fanout::OnReply(PeerId agent, Reply reply) {
  const auto found = shares_.find(agent);
  if (found == shares_.end()) return;
  Share& share = found->second;
  const int64_t size = std::ssize(reply.data.value);
  if (size > share.credit || !(reply.answered - share.pending).empty()) {
    peers_.Send(agent, Cancel{id_});
    return Close(agent, "its agent sent more than it was asked for");
  }
  share.credit -= size;
  unconfirmed_ += size;
  if (size > 0) {
    share.pending = share.pending - reply.answered;
    const Reply onward{collectors_id_, agent, std::move(reply.data), std::move(reply.answered)};
    if (!peers_.Send(collector_, onward)) return Abandon();
  }
  for (const auto& [ranks, reason] : reply.unanswered) {
    AddUnanswered(unanswered_, ranks & share.pending, reason);
    share.pending = share.pending - ranks;
  }
  if (reply.done) return Close(agent, "its agent finished without answering for it");
  if (reply.starved && share.credit == 0 && !std::exchange(share.queued, true)) {
    // Streams under way go first, so that the collector holds few unfinished parts.
    share.streaming ? starved_.push_front(agent) : starved_.push_back(agent);
    share.streaming = true;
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
  if (shares_.contains(peer)) Close(peer, "its agent disconnected while answering");
}

void Fanout::OnTime(Instant now) {
  if (now < deadline_ || Over()) return;
  const std::string reason = fmt::format("no answer within {:g} s", Seconds(timeout_));
  for (const auto& [agent, share] : shares_) AddUnanswered(unanswered_, share.pending, reason);
  Abandon();
  SayDone();
}

void Fanout::Abandon() {
  for (const auto& [agent, share] : std::exchange(shares_, {})) peers_.Send(agent, Cancel{id_});
}

void Fanout::Close(PeerId agent, const std::string& reason_for_pending) {
  const Share share = std::move(shares_.extract(agent).mapped());
  AddUnanswered(unanswered_, share.pending, reason_for_pending);
  free_credit_ += share.credit;
  Over() ? SayDone() : Grant();
}

void Fanout::Grant() {
  while (!starved_.empty() && free_credit_ >= static_cast<int64_t>(kMaxChunkBytes)) {
    const auto share = shares_.find(starved_.front());
    starved_.pop_front();
    if (share == shares_.end()) continue;
    share->second.queued = false;
    share->second.credit = std::min(free_credit_, kMostCredit);
    free_credit_ -= share->second.credit;
    peers_.Send(share->first, Credit{id_, share->second.credit});
  }
}

void Fanout::SayDone() {
  peers_.Send(collector_, Done{collectors_id_, std::move(unanswered_)});
}

}  // namespace hangscope
