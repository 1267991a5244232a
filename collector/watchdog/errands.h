// Runs calls that a hung file system could block for good, and waits only so long for each.
// Any thread may use it.
#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <optional>

#include "schemas/base/clock.h"

namespace hangscope {

class Errands {
 public:
  // Returns whether `errand` ended in time, and throws what it threw. Otherwise it is left running,
  // so it must own what it uses. While one is overdue no other is started.
  bool Run(Duration patience, std::function<void()> errand);

  // The same, for one with a result.
  template <typename Errand>
  auto Fetch(Duration patience, Errand errand) {
    using Result = std::optional<decltype(errand())>;
    const auto result = std::make_shared<Result>();
    const bool in_time =
        Run(patience, [result, errand = std::move(errand)] { *result = errand(); });
    return in_time ? std::move(*result) : Result();
  }

 private:
  std::mutex mutex_;
  std::future<void> overdue_;
};

}  // namespace hangscope
