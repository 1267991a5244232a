#include "collector/watchdog/errands.h"

#include <thread>

namespace hangscope {

bool Errands::Run(Duration patience, std::function<void()> errand) {
  const std::lock_guard lock(mutex_);
  if (overdue_.valid() && overdue_.wait_for(Duration::zero()) != std::future_status::ready)
    return false;
  std::packaged_task<void()> task(std::move(errand));
  overdue_ = task.get_future();
  std::thread(std::move(task)).detach();
  if (overdue_.wait_for(patience) != std::future_status::ready) return false;
  overdue_.get();
  return true;
}

}  // namespace hangscope
