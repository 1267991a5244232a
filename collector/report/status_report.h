// The output of `status`.
#pragma once

#include <string>

#include "schemas/messages.h"

namespace hangscope {

std::string StatusText(const RosterPage& roster, const std::string& broker);
std::string StatusJson(const RosterPage& roster, const std::string& broker);

}  // namespace hangscope
