// What `request profile` and `merge` print beside the trace that they write.
#pragma once

#include <string>

#include "collector/trace/live_profile.h"

namespace hangscope {

std::string ProfileText(const ProfileReport& report);
std::string ProfileJson(const ProfileReport& report);

}  // namespace hangscope
