// All that is known of a job, whether it was asked live or read from saved dumps.
#pragma once

#include <string>
#include <vector>

#include "schemas/payloads/close_up.h"
#include "schemas/payloads/collectives.h"
#include "schemas/payloads/devices.h"
#include "schemas/payloads/knock.h"
#include "schemas/payloads/profile.h"
#include "schemas/payloads/ras.h"
#include "schemas/payloads/steps.h"
#include "schemas/payloads/unanswered.h"
#include "schemas/snapshot/job_log.h"
#include "schemas/snapshot/rank_directory.h"
#include "schemas/snapshot/worlds.h"
#include "schemas/summary/summary.h"

namespace hangscope {

// The job at about one moment. Saved dumps fill only `collectives` and `unanswered`.
struct Look {
  double seconds = 0;  // since the first look
  RankDirectory directory;
  std::vector<StackGroup> stacks;
  std::vector<Activity> activity;
  Summary summary;
  // Above 64 live ranks, of only a few. Without a summary, one is made from them.
  std::vector<RankCollectives> collectives;
  // Ranks that gave no records, and those among them of which nothing at all was heard.
  std::vector<Unanswered> unanswered;
  RankSet unheard;
  // For a job without records: ranks sampled since the previous look, and seen to stay on one line.
  RankSet sampled;
  RankSet parked;
  std::vector<StackGroup> tracebacks;  // of uncaught exceptions
  HANGSCOPE_MAP(seconds, directory, stacks, activity, collectives, unanswered, unheard, sampled,
                parked, tracebacks, summary)
};

// A finding that the monitor has been following, timed by its own clock.
struct Episode {
  uint32_t kinds = 0;     // a bit for each kind of finding that continues it
  uint64_t position = 0;  // of the wait that it holds up; 0 for any
  RankSet accused;
  double seconds = 0;
  double quiet_seconds = 0;  // since anyone was seen to work on it
  bool reported = false;
  HANGSCOPE_MAP(kinds, position, accused, seconds, quiet_seconds, reported)
};

struct History {
  std::vector<Episode> episodes;
  RankSet out_of_sight;  // they fell silent while the job went on
  RankSet polling;       // they have renewed a sleep since they last moved
  HANGSCOPE_MAP(episodes, out_of_sight, polling)
};

struct Snapshot {
  Rank world_size = 0;  // the ranks of all worlds
  bool live = false;
  std::vector<Look> looks;  // oldest first; at least one
  // Fetched afterwards from the few ranks that a finding is about.
  std::vector<RankCollectives> with_call_sites;
  std::vector<RankProfile> profiles;
  std::vector<StepHistory> steps;  // of a few ranks, which are spread over the job
  std::vector<RankCloseUp> close_ups;
  Holdings holdings;
  std::vector<RankDetails> details;
  bool with_variables = false;  // they were asked for
  std::vector<HostDevices> devices;
  std::vector<CountedGroup> counted_groups;
  // At the host of the first unheard rank, by a few others. Format 1 had no way to ask.
  std::optional<std::vector<KnockAnswer>> knocks;

  // How long a wait must last to count as a hang. By default it follows the job's own pauses.
  std::optional<double> hang_after_seconds;
  // How long work may hold up the job. Only the watchdog has such a limit.
  std::optional<double> slow_limit_seconds;
  // Without one, the records' own times say how long a wait has lasted.
  std::optional<History> history;
  Worlds worlds;         // of a live job; all the rest goes by their numbers
  bool repeats = false;  // the incident before was the same death, at the same step
  std::optional<JobLog> log;
  HANGSCOPE_MAP(world_size, live, looks, with_call_sites, profiles, close_ups, hang_after_seconds,
                slow_limit_seconds, history, devices, counted_groups, knocks, worlds, holdings,
                details, with_variables, repeats, steps)
};

}  // namespace hangscope
