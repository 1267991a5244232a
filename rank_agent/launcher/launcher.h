// Runs the job with our services beside it, and ends as the job ends. It has one thread, and after
// the job has started nothing in it can fail in a way that reaches the job.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "rank_agent/launcher/services.h"

namespace hangscope {

// `own_words` are the words of argv before the command.
[[noreturn]] void Launch(const LaunchOptions& options, const std::vector<std::string>& command,
                         std::span<char*> own_words);

}  // namespace hangscope
