// What `request profile` and `merge` print beside the trace that they write.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/report/words/diagnosis.h"
#include "collector/trace/read/trace_files.h"

namespace hangscope {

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

std::string ProfileText(const ProfileReport& report);
std::string ProfileJson(const ProfileReport& report);

}  // namespace hangscope
