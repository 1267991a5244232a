// All that is known of a job, whether it was asked live or read from saved dumps.
#pragma once

#include <string>
#include <vector>

#include "schemas/collectives.h"
#include "schemas/profile.h"
#include "schemas/rank_directory.h"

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
};

struct Snapshot {
  Rank world_size = 0;
  bool live = false;
  std::vector<Look> looks;  // oldest first; at least one
  // Fetched afterwards from the few ranks that a finding is about.
  std::vector<RankCollectives> with_call_sites;
  std::vector<RankProfile> profiles;
  std::vector<StacksAnswer> close_ups;  // of one rank each, with all its threads and helpers
};

}  // namespace hangscope
