#include "broker/client/answer.h"

#include <fmt/core.h>

#include "schemas/base/compression.h"

namespace hangscope {

Answer::Answer(Request request, BrokerClock clock, std::shared_ptr<const Wakeup> wakeup)
    : request_(std::move(request)),
      deadline_(Clock::now() + std::chrono::milliseconds(request_.timeout_ms)),
      wakeup_(std::move(wakeup)),
      clock_(std::move(clock)),
      credit_(request_.credit) {
  for (const Target& target : Targets()) ranks_.Add(target.number);
}

BrokerClock Answer::Time() const {
  const std::lock_guard lock(mutex_);
  return clock_;
}

void Answer::SetTime(const BrokerClock& clock) {
  const std::lock_guard lock(mutex_);
  clock_ = clock;
}

void Answer::Send(const RankSet& ranks, std::string_view payload) {
  if (payload.size() > kMaxPartBytes) {
    return Decline(ranks,
                   Reason::Other(fmt::format("the answer is over {} MiB", kMaxPartBytes >> 20)));
  }
  Part part{ranks, Compress(payload)};
  const std::lock_guard lock(mutex_);
  if (finished_) return;
  parts_.push_back(std::move(part));
  wakeup_->Raise();
}

void Answer::Decline(const RankSet& ranks, const Reason& reason) {
  const std::lock_guard lock(mutex_);
  if (!finished_) AddUnanswered(declined_, ranks, reason);
}

void Answer::Finish() {
  const std::lock_guard lock(mutex_);
  finished_ = true;
  wakeup_->Raise();
}

bool Answer::SleepUntil(Instant time) {
  std::unique_lock lock(mutex_);
  return !on_abandoned_.wait_until(lock, time, [&] { return abandoned_; });
}

std::optional<Reply> Answer::NextReply() {
  const std::lock_guard lock(mutex_);
  if (parts_.empty() ? !finished_ : said_starved_) return std::nullopt;
  Reply reply{.id = request_.id};
  if (!parts_.empty()) {
    Part& part = parts_.front();
    reply.data.value = part.frame.substr(part.sent, std::min<size_t>(credit_, kMaxChunkBytes));
    part.sent += reply.data.value.size();
    credit_ -= static_cast<int64_t>(reply.data.value.size());
    if (part.sent == part.frame.size()) {
      reply.answered = std::move(part.ranks);
      parts_.pop_front();
    }
  }
  reply.unanswered = std::exchange(declined_, {});
  reply.starved = said_starved_ = !parts_.empty() && credit_ == 0;
  reply.done = parts_.empty() && finished_;
  return reply;
}

void Answer::AddCredit(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  credit_ += bytes;
  said_starved_ = false;
}

void Answer::Abandon() {
  const std::lock_guard lock(mutex_);
  abandoned_ = finished_ = true;
  parts_.clear();
  on_abandoned_.notify_all();
}

}  // namespace hangscope
