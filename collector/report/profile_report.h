// What `request profile` prints beside the trace that it writes.
#pragma once

#include <string>
#include <vector>

#include "schemas/messages.h"
#include "schemas/profile.h"

namespace hangscope {

struct ProfileSummary {
  void Add(const RankProfile& profile);

  std::string path;
  ProfileQuery window;
  RankSet ranks;
  int64_t samples = 0;
  int64_t missed_samples = 0;
  std::vector<Unanswered> cut_short;
  std::vector<Unanswered> unanswered;
};

std::string ProfileText(const ProfileSummary& summary);
std::string ProfileJson(const ProfileSummary& summary);

}  // namespace hangscope
