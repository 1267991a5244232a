// Text of a job that goes on into reports and chats.
#pragma once

#include <sys/types.h>

#include <string>

#include "schemas/payloads/stacks.h"

namespace hangscope {

// Without a line's comment, and with `***` for each string in it that may be a secret.
std::string WithoutSecrets(std::string_view code);

// Empty if the file cannot be read, or has changed since `since_ns` on the wall clock.
std::string TextOfLine(pid_t pid, const Frame& frame, int64_t since_ns);

}  // namespace hangscope
