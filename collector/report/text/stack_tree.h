// All ranks' stacks as one tree, which branches where they part ways.
#pragma once

#include <string>

#include "schemas/payloads/stacks.h"
#include "schemas/snapshot/rank_directory.h"

namespace hangscope {

// Unless `full`, frames are folded and only the rarest and the commonest stacks are shown.
std::string StackTree(const StacksAnswer& stacks, const RankDirectory& directory, bool full);

}  // namespace hangscope
