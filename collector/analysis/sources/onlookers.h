// A part that only waits for the processes that it has started has nothing to show.
#pragma once

#include "schemas/payloads/profile.h"
#include "schemas/payloads/stacks.h"
#include "schemas/snapshot/worlds.h"

namespace hangscope {

StacksAnswer WithoutOnlookers(StacksAnswer stacks, const Worlds& worlds);
bool IsOnlooker(const RankProfile& profile, const Worlds& worlds);

}  // namespace hangscope
