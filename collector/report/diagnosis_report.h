// The output of `diagnose` and `analyze`.
#pragma once

#include <string>

#include "collector/report/words/diagnosis.h"
#include "collector/report/words/explanation.h"

namespace hangscope {

// The state and the first finding, with no line break.
std::string DiagnosisLine(const Diagnosis& diagnosis);
// Fits a screen, whatever the job's size.
std::string DiagnosisText(const Diagnosis& diagnosis);
// Of the first finding, after an empty line; or nothing.
std::string TracebackText(const Diagnosis& diagnosis);
std::string DiagnosisJson(const Diagnosis& diagnosis, const StacksAnswer* stacks = nullptr,
                          const Explanation* explanation = nullptr);
std::string ExplanationText(const Explanation& explanation);

}  // namespace hangscope
