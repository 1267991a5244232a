#include "broker/client/broker_clock.h"

#include <algorithm>
#include <cstdlib>

namespace hangscope {

void BrokerClock::AddEcho(int64_t echo_ns, int64_t broker_ns, Instant received) {
  constexpr size_t kSamplesKept = 8;
  // What two clocks can drift apart over the samples kept.
  constexpr int64_t kDriftNs = 1'000'000;
  // The broker read its clock somewhere within the round trip; assume the middle.
  const int64_t half_trip = (Nanoseconds(received.time_since_epoch()) - echo_ns) / 2;
  const ClockOffset sample{broker_ns - (echo_ns + half_trip), half_trip};
  // A sample that cannot agree with the best means that the broker's clock was stepped.
  if (std::abs(sample.offset_ns - best_.offset_ns) > sample.error_ns + best_.error_ns + kDriftNs) {
    samples_.clear();
  }
  samples_.push_back(sample);
  if (samples_.size() > kSamplesKept) samples_.pop_front();
  best_ = *std::ranges::min_element(samples_, {}, &ClockOffset::error_ns);
}

int64_t BrokerClock::ToBrokerNs(Instant instant) const {
  return Nanoseconds(instant.time_since_epoch()) + best_.offset_ns;
}

Instant BrokerClock::FromBrokerNs(int64_t broker_ns) const {
  return Instant(std::chrono::nanoseconds(broker_ns - best_.offset_ns));
}

ClockOffset BrokerClock::WallOffset() const {
  return {WallNs() - ToBrokerNs(Clock::now()), best_.error_ns};
}

}  // namespace hangscope
