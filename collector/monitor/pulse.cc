#include "collector/monitor/pulse.h"

#include <algorithm>
#include "schemas/flags/watch_settings.h"

namespace hangscope {

bool Pulse::IsOf(const std::optional<std::string>& launchers_job) const {
  return !launchers_job || launchers_job == kAnyJob || launchers_job == job;
}

bool Pulse::Succeeds(const Pulse& earlier) const {
  return !worlds.empty() && !earlier.worlds.empty() &&
         Renumbered(RankSet::FirstN(earlier.world_size), earlier.worlds, worlds).empty();
}

void Pulse::Add(Rank rank, const ProcessInfo& process, bool is_idle, bool heard) {
  asked_to_end |= process.asked_to_end;
  if (process.Failed()) failed.Add(rank);
  if (process.Exited()) {
    exited.Add(rank);
  } else if (!heard) {
    return unheard.Add(rank);
  }
  const bool alive = process.state == ProcessState::kAlive;
  if (process.state == ProcessState::kStopped) stopped.Add(rank);
  if (process.pausing && alive) pausing.Add(rank);
  (is_idle || !alive ? idle : moving).Add(rank);
}

bool KeepRanks(const Worlds& before, const Worlds& after) {
  if (before.size() < 2 && after.size() < 2) return true;
  return std::ranges::all_of(before, [&](const World& world) {
    return world.IsPart() || Renumbered(world.Numbers(), before, after) == world.Numbers();
  });
}

}  // namespace hangscope
