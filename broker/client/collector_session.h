// The collector's side of the protocol, as blocking calls that each have a deadline. All of them
// throw Error when the broker cannot be reached, is lost, or refuses.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "broker/client/broker_clock.h"
#include "broker/client/connection.h"

namespace hangscope {

class CollectorSession {
 public:
  struct Question {
    std::string_view command;
    std::string arguments;
    Duration timeout;
    // An Error from here makes those ranks unanswered; other exceptions end the request.
    std::function<void(const RankSet& ranks, std::string_view payload)> on_part;
    // Called about ten times a second while waiting.
    std::function<void()> on_tick;
    std::vector<Share> shares;
  };

  // `patience` bounds each wait for the broker itself.
  CollectorSession(const Address& broker, Duration patience);

  // All pages, joined.
  RosterPage Roster(const RosterQuery& query);
  // The same for a query that waits: nothing if `wake` comes, or one of `wake_on` is readable,
  // first. The query then stands, and the session is of no other use until it is answered.
  std::optional<RosterPage> AwaitRoster(const RosterQuery& query, Instant wake,
                                        std::span<const int> wake_on);
  // Returns who did not answer, and why.
  std::vector<Unanswered> Ask(Question question);

  const Address& Broker() const { return broker_; }
  const BrokerClock& Time() const { return clock_; }

 private:
  void Connect();
  void Send(const Message& message);
  // Empty if `wake` comes first. It is an Error to hear nothing by `deadline`.
  Message Receive(Instant deadline, Instant wake = Instant::max(),
                  std::span<const int> wake_on = {});

  const Address broker_;
  const Duration patience_;
  Connection connection_;
  BrokerClock clock_;
  uint64_t last_id_ = 0;
  std::optional<std::vector<AgentEntry>> pages_;  // of the query that stands
};

}  // namespace hangscope
