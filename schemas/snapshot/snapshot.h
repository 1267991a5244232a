// All that is known of a job, whether it was asked live or read from saved dumps.
#pragma once

#include <string>
#include <vector>

#include "schemas/payloads/collectives.h"
#include "schemas/payloads/devices.h"
#include "schemas/payloads/profile.h"
#include "schemas/payloads/unanswered.h"
#include "schemas/snapshot/rank_directory.h"

namespace hangscope {

// The job at about one moment. Saved dumps fill only `collectives` and `unanswered`.
struct Look {
  double seconds = 0;  // since the first look
  RankDirectory directory;
  std::vector<StackGroup> stacks;
  std::vector<Activity> activity;
  std::vector<RankCollectives> collectives;
  // Ranks that gave no records, and those among them of which nothing at all was heard.
  std::vector<Unanswered> unanswered;
  RankSet unheard;
  // For a job without records: ranks sampled since the previous look, and seen to stay on one line.
  RankSet sampled;
  RankSet parked;
  std::vector<StackGroup> tracebacks;  // of uncaught exceptions
  HANGSCOPE_MAP(seconds, directory, stacks, activity, collectives, unanswered, unheard, sampled,
                parked, tracebacks)
};

struct Snapshot {
  Rank world_size = 0;
  bool live = false;
  std::vector<Look> looks;  // oldest first; at least one
  // Fetched afterwards from the few ranks that a finding is about.
  std::vector<RankCollectives> with_call_sites;
  std::vector<RankProfile> profiles;
  std::vector<StacksAnswer> close_ups;  // of one rank each, with all its threads and helpers
  std::vector<HostDevices> devices;

  // How long a wait must last to count as a hang. By default it follows the job's own pauses.
  std::optional<double> hang_after_seconds;
  // The watchdog has timed the wait itself, and found that work has gone on past its limit.
  std::optional<double> waited_seconds;
  bool overdue = false;
  // Its findings never held from one look to the next.
  bool unsteady = false;
  // Of a live job, the main one first. All the rest speaks of that one.
  std::vector<World> worlds;
  HANGSCOPE_MAP(world_size, live, looks, with_call_sites, profiles, close_ups, hang_after_seconds,
                waited_seconds, overdue, unsteady, devices, worlds)
};

}  // namespace hangscope
