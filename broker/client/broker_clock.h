// Estimates the broker's wall clock from echoed timestamps. It is tied to our steady clock, so a
// step of this host's wall clock does not disturb it.
#pragma once

#include <cstdint>
#include <deque>

#include "schemas/base/clock.h"
#include "schemas/bus/messages.h"

namespace hangscope {

class BrokerClock {
 public:
  // What to put in a message's `sent_ns`.
  static int64_t Stamp() { return Nanoseconds(Clock::now().time_since_epoch()); }

  void AddEcho(int64_t echo_ns, int64_t broker_ns, Instant received);

  int64_t ToBrokerNs(Instant instant) const;
  Instant FromBrokerNs(int64_t broker_ns) const;
  ClockOffset WallOffset() const;

 private:
  // The broker's clock minus our steady clock.
  std::deque<ClockOffset> samples_;
  ClockOffset best_;
};

}  // namespace hangscope
