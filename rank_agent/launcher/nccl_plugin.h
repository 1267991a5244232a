// `hangscope --nccl`.
#pragma once

#include "rank_agent/inspect/proc/process.h"

namespace hangscope {

// Has NCCL load our plugin. It loads only one, so the user's own stays, with a warning.
void AddNcclPlugin(Environment& additions);

}  // namespace hangscope
