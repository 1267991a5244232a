// Watches a live job until the analysis is sure, or time is up.
#pragma once

#include "collector/analysis/diagnosis.h"
#include "collector/gather/live_job.h"

namespace hangscope {

// Takes about a second for a healthy job, and a few for one that is not. Throws Error.
Diagnosis Observe(LiveJob& job, const DiagnosisOptions& options);

}  // namespace hangscope
