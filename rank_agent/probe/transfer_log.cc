#include "rank_agent/probe/transfer_log.h"

#include <algorithm>

namespace hangscope::probe {

int64_t TransferLog::Begin(int32_t group, int32_t peer, bool send) {
  const std::lock_guard lock(mutex_);
  ring_.resize(kCapacity);
  ++totals_[{send ? TransferRow::kTotalSent : TransferRow::kTotalReceived, group, peer}];
  ++count_;
  ring_[count_ % kCapacity] = {
      send ? TransferRow::kSend : TransferRow::kRecv, group, peer, count_, WallNs(), 0};
  return count_;
}

void TransferLog::End(int64_t number) {
  const std::lock_guard lock(mutex_);
  if (number > 0 && number <= count_ && number > count_ - kCapacity) {
    ring_[number % kCapacity].finished_ns = WallNs();
  }
}

std::string TransferLog::Dump() {
  std::string bytes;
  const auto add = [&](const TransferRow& row) { AppendRows(bytes, &row, 1); };
  const std::lock_guard lock(mutex_);
  for (int64_t number = std::max<int64_t>(count_ - kCapacity, 0) + 1; number <= count_; ++number) {
    add(ring_[number % kCapacity]);
  }
  for (const auto& [channel, total] : totals_) {
    const auto [kind, group, peer] = channel;
    add({kind, group, peer, total});
  }
  return bytes;
}

}  // namespace hangscope::probe
