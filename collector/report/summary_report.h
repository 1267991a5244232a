// `--summary`: where the time of a whole run went.
#pragma once

#include <span>
#include <string>

#include "schemas/payloads/steps.h"
#include "schemas/snapshot/worlds.h"

namespace hangscope {

struct RunSummary {
  std::string text;
  std::string json;  // these two are empty if no rank was watched
  std::string html;
};

// `findings` are what the watchdog has said of the job's pace, each with its price.
RunSummary SummariseRun(std::span<const StepHistory> histories, const Worlds& worlds,
                        const std::vector<std::pair<double, std::string>>& findings);

}  // namespace hangscope
