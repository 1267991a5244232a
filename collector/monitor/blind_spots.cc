#include "collector/monitor/blind_spots.h"

#include <utility>

namespace hangscope {

void BlindSpots::OnPulse(const Pulse& pulse, double time, std::vector<Notice>& notices) {
  // Longer than a restart of an agent or the broker takes.
  constexpr double kPatience = 5;
  FollowUnseen(pulse, time, notices);
  if (pulse.unheard.empty()) {
    if (!std::exchange(out_of_sight_, {}).empty()) notices.push_back({Notice::kHeardAgain});
    unheard_since_.reset();
  } else if (!unheard_since_) {
    unheard_since_ = time;
  } else if (time - *unheard_since_ >= kPatience && !pulse.moving.empty()) {
    if (std::exchange(out_of_sight_, pulse.unheard).empty())
      notices.push_back({Notice::kLostSight, pulse.unheard});
  }
}

void BlindSpots::FollowUnseen(const Pulse& pulse, double time, std::vector<Notice>& notices) {
  constexpr double kTimeToStartRanks = 60;
  // The job has met, so its agents need only find the broker.
  constexpr double kTimeToConnect = 10;
  constexpr double kTimeToSeeNode = 4;
  seen_ |= pulse.Known();
  // A cluster may stand empty for long, and a driver starts its own before it connects.
  if (!pulse.has_ray_driver || pulse.has_ray_node) driver_alone_since_ = time;
  if (seen_.empty() && time - driver_alone_since_ >= kTimeToSeeNode &&
      !std::exchange(told_of_none_, true))
    notices.push_back({Notice::kUnwatchedCluster});
  if (seen_.empty() && !pulse.has_ray_node && time >= kTimeToStartRanks &&
      !std::exchange(told_of_none_, true))
    notices.push_back({Notice::kNoRanks});
  // While nobody moves, they may not have started yet, and that is for a verdict to say.
  const RankSet unseen = RankSet::FirstN(pulse.world_size) - seen_;
  if (unseen.empty()) partial_since_.reset();
  if (unseen.empty() || pulse.moving.empty()) return;
  if (!partial_since_) partial_since_ = time;
  if (time - *partial_since_ >= kTimeToConnect && !std::exchange(told_of_some_, true))
    notices.push_back({Notice::kUnseenRanks, unseen});
}

}  // namespace hangscope
