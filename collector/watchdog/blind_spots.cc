#include "collector/watchdog/blind_spots.h"

#include <fmt/core.h>

#include <utility>

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeToStartRanks = 60s;
// The job has met, so its agents need only find the broker.
constexpr auto kTimeToConnect = 15s;

}  // namespace

std::optional<std::string> BlindSpots::OnPulse(const Pulse& pulse, Instant now) {
  seen_ |= pulse.Known();
  if (seen_.empty()) {
    if (!empty_since_) empty_since_ = now;
    if (now - *empty_since_ < kTimeToStartRanks || std::exchange(told_of_none_, true))
      return std::nullopt;
    return "no rank has been seen in a minute, so nothing is watched yet: if the command starts "
           "them elsewhere, as srun, ssh, docker and Ray do, put `hangscope --` there; if it "
           "overwrites PYTHONPATH, keep $PYTHONPATH in it";
  }
  // While nobody moves, they may not have started yet, and that is for a verdict to say.
  const RankSet unseen = RankSet::FirstN(pulse.world_size) - seen_;
  if (unseen.empty()) partial_since_.reset();
  if (unseen.empty() || pulse.moving.empty()) return std::nullopt;
  if (!partial_since_) partial_since_ = now;
  if (now - *partial_since_ < kTimeToConnect || std::exchange(told_of_some_, true))
    return std::nullopt;
  return fmt::format(
      "the job makes progress, but {} of {} cannot be seen: run `hangscope --` on every node, with "
      "the same key and the same --broker",
      unseen.Label(), pulse.world_size);
}

}  // namespace hangscope
