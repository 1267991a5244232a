// Tells the ranks of mp.spawn from their siblings, such as a Manager or a pool's workers.
#pragma once

#include <sys/types.h>

#include <optional>

namespace hangscope {

// Nothing while multiprocessing is still starting it, or if its stack cannot be read.
std::optional<bool> IsByTorchSpawn(pid_t pid);

}  // namespace hangscope
