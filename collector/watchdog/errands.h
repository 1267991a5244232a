// Runs calls that a hung file system could block for good, and waits only so long for each.
// Any thread may use it.
#pragma once

#include <functional>
#include <future>
#include <mutex>

#include "schemas/base/clock.h"

namespace hangscope {

class Errands {
 public:
  // Returns whether `errand` ended in time, and throws what it threw. Otherwise it is left running,
  // so it must own what it uses. While one is overdue no other is started.
  bool Run(Duration patience, std::function<void()> errand);

 private:
  std::mutex mutex_;
  std::future<void> overdue_;
};

}  // namespace hangscope
