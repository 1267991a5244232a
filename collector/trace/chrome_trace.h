// Writes ranks' profiles as one Chrome trace, each as it arrives, so memory holds one at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "schemas/profile.h"

namespace hangscope {

class ChromeTrace {
 public:
  using Sink = std::function<void(std::string_view)>;

  // Times in the trace count from `start_ns`: epoch microseconds would lose precision as doubles.
  ChromeTrace(Sink sink, int64_t start_ns);

  void Add(const RankProfile& profile);
  void Finish();

 private:
  void Emit(std::string_view event);

  const Sink sink_;
  bool first_event_ = true;
  // Above every process id, since a viewer takes a thread with its process's id for the main one.
  uint32_t last_thread_id_ = kRankLimit;
};

}  // namespace hangscope
