// The names that threads have lately given to their collectives. It is always on, since the
// collective that hangs was named before anybody asked. Thread-safe.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "rank_agent/ipc/wire.h"

namespace hangscope::probe {

class LabelLog {
 public:
  // For the calling thread, from now on. An empty name is none.
  void Set(std::string_view name);
  // An array of LabelRow, in no order.
  std::string Dump();

 private:
  // Two for each entry that the flight recorder holds by default.
  static constexpr size_t kCapacity = 4096;

  std::mutex mutex_;
  std::vector<LabelRow> ring_;
  size_t count_ = 0;
};

}  // namespace hangscope::probe
