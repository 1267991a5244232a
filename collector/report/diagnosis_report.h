// The output of `diagnose` and `analyze`.
#pragma once

#include <string>

#include "collector/analysis/diagnosis.h"

namespace hangscope {

// Fits a screen, whatever the job's size.
// The state and the first finding, with no line break.
std::string DiagnosisLine(const Diagnosis& diagnosis);
std::string DiagnosisText(const Diagnosis& diagnosis);
std::string DiagnosisJson(const Diagnosis& diagnosis, const StacksAnswer* stacks = nullptr);

}  // namespace hangscope
