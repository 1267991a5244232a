// What a probe records for a profile travels as totals, rows and then the names that those index.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hangscope::probe {

inline constexpr size_t kMaxNameBytes = 256;

// Flags are no bools, since the agent may be sent any byte.
struct RangeTotals {
  uint64_t rows;
  uint64_t dropped;
  uint8_t full;  // nothing is known of the time after the last mark
};

struct RangeMark {
  int64_t time_ns;
  int32_t thread;
  uint16_t name;
  uint8_t begins;
};

inline int64_t WallNs() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <typename Row>
void AppendRows(std::string& bytes, const Row* rows, size_t count) {
  bytes.append(reinterpret_cast<const char*>(rows), count * sizeof(Row));
}

// Appends the keys of a map from name to index, in the order of the indices, each ending in a NUL.
void AppendNames(std::string& bytes, const auto& names) {
  std::vector<std::string_view> ordered(names.size());
  for (const auto& [name, index] : names) ordered[index] = name;
  for (const std::string_view name : ordered) (bytes += name) += '\0';
}

// Takes at most that many from the front of `bytes`.
template <typename Row>
std::vector<Row> TakeRows(std::string_view& bytes, size_t most = SIZE_MAX) {
  std::vector<Row> rows(std::min(most, bytes.size() / sizeof(Row)));
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(Row)));
  return rows;
}

}  // namespace hangscope::probe
