// An agent's answer to one request. Handlers fill it from any thread, and the session's thread
// takes it out in chunks, as far as the broker's credit reaches.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "broker/client/broker_clock.h"
#include "broker/client/wakeup.h"
#include "schemas/bus/messages.h"

namespace hangscope {

class Answer {
 public:
  // The request has one share.
  Answer(Request request, BrokerClock clock, std::shared_ptr<const Wakeup> wakeup);

  const std::string& Command() const { return request_.command; }
  const std::string& Arguments() const { return request_.arguments.value; }
  const std::vector<Target>& Targets() const { return request_.shares.front().targets; }
  const std::vector<uint64_t>& KnownPieces() const { return request_.shares.front().known; }
  // The targets' numbers.
  const RankSet& Ranks() const { return ranks_; }
  Instant Deadline() const { return deadline_; }
  BrokerClock Time() const;

  // Adds one part, which speaks for `ranks`.
  void Send(const RankSet& ranks, std::string_view payload);
  void Decline(const RankSet& ranks, const Reason& reason);
  // Later parts are dropped.
  void Finish();
  // Returns false, at once, when nobody wants the answer any more.
  bool SleepUntil(Instant time);

  // For the session.
  std::optional<Reply> NextReply();
  void AddCredit(int64_t bytes);
  void SetTime(const BrokerClock& clock);
  void Abandon();

 private:
  struct Part {
    RankSet ranks;
    std::string frame;
    size_t sent = 0;
  };

  const Request request_;
  RankSet ranks_;
  const Instant deadline_;
  const std::shared_ptr<const Wakeup> wakeup_;

  mutable std::mutex mutex_;
  BrokerClock clock_;
  std::condition_variable on_abandoned_;
  std::deque<Part> parts_;
  std::vector<Unanswered> declined_;
  int64_t credit_;
  bool said_starved_ = false;
  bool finished_ = false;
  bool abandoned_ = false;
};

}  // namespace hangscope
