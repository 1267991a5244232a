// Takes a profile of a live job, and draws the conclusion.
#pragma once

#include "collector/report/words/diagnosis.h"
#include "collector/trace/read/trace_files.h"
#include "schemas/base/clock.h"

namespace hangscope {

class LiveJob;

struct ProfileReport {
  ProfileSummary summary;
  Diagnosis diagnosis;
  bool whole_job = true;
  std::string path;
  RankSet ranks_in_trace;
  std::string per_rank_folder;
  std::optional<ProfileQuery> query;  // for a live job
  TraceFiles files;                   // otherwise
};

// A rank needs seconds to write out each second of torch.profiler's events.
inline Duration TimeToExport(const ProfileQuery& query) {
  return FromSeconds(std::min(60 + 20e-9 * static_cast<double>(query.duration_ns), 1800.0));
}

// `query` needs no start. `on_progress` gets how much of the window is over, and how many ranks
// have answered. The report lacks what concerns the trace. Throws Error.
ProfileReport TakeProfile(LiveJob& job, ProfileQuery query, ClusterProfile& profile,
                          const std::function<void(double, size_t)>& on_progress);

// The same for profiles that have all been added.
ProfileReport Conclude(ClusterProfile& profile, const Worlds& worlds = {});

}  // namespace hangscope
