// CUPTI's activity records as rows, up to a limit. Thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "rank_agent/ipc/gpu_rows.h"
#include "rank_agent/probe/gpu/cupti_library.h"

namespace hangscope::probe {

class ActivityLog {
 public:
  void AddBuffer(const Cupti& cupti, uint8_t* buffer, size_t size);
  void AddDropped(size_t count) { dropped_ += count; }
  bool Full() const { return full_; }
  // The handler's reply. It leaves the log empty.
  std::string Take(GpuTotals totals);

 private:
  static constexpr size_t kMostRows = 1 << 20;
  static constexpr size_t kMostNames = 1 << 14;
  static constexpr size_t kLongestName = 2048;

  void Add(GpuRow row, std::string_view name);

  std::mutex mutex_;
  std::vector<GpuRow> rows_;
  std::map<std::string, uint32_t, std::less<>> names_;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<bool> full_ = false;
};

}  // namespace hangscope::probe
