// The latest sends and recvs, and how many there have been with each peer. Thread-safe.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "rank_agent/ipc/wire.h"

namespace hangscope::probe {

class TransferLog {
 public:
  int64_t Begin(int32_t group, int32_t peer, bool send);
  void End(int64_t number);
  // An array of TransferRow.
  std::string Dump();

 private:
  static constexpr int64_t kCapacity = 1024;

  std::mutex mutex_;
  std::vector<TransferRow> ring_;
  int64_t count_ = 0;
  std::map<std::tuple<TransferRow::Kind, int32_t, int32_t>, int64_t> totals_;
};

}  // namespace hangscope::probe
