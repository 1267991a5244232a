// Runs the user's --on-incident command. What the job has named reaches it only as variables.
#pragma once

#include <string>

#include "collector/report/words/diagnosis.h"
#include "schemas/flags/watch_settings.h"

namespace hangscope {

// Blocks until it ends or is killed. A failure is one warning. `folder` is empty if none was saved.
void RunIncidentHook(const WatchSettings& settings, const std::string& folder,
                     const Diagnosis& diagnosis, const RankDirectory& directory);

}  // namespace hangscope
