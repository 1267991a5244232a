// Traces that users have saved: which files they are, and whose.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/trace/cluster_profile.h"

namespace hangscope {

struct TraceFiles {
  std::vector<SkippedFile> skipped;
  Rank world_size = 0;              // if the traces say
  bool lacking = false;             // what was skipped may be a rank's that is missing
  std::vector<std::string> inputs;  // all that was read, but for our own earlier output
};

// A folder or an archive stands for the *.json in it, compressed or not. Adds the newest run's.
// Throws Error if there is no trace, or if their ranks are not clear.
TraceFiles AddTraceFiles(const std::vector<std::string>& paths, const std::optional<RankSet>& only,
                         ClusterProfile& profile);

}  // namespace hangscope
