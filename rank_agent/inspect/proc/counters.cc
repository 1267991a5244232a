#include "rank_agent/inspect/proc/counters.h"

#include <unistd.h>

#include <charconv>

#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {

std::string_view FieldIn(std::string_view text, std::string_view name) {
  for (const std::string_view line : Split(text, '\n')) {
    if (line.starts_with(name) && line.find_first_of(": ") == name.size())
      return Trim(line.substr(name.size() + 1));
  }
  return {};
}

uint64_t LeadingNumber(std::string_view text, int base) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, base);
  return number;
}

int64_t CounterIn(std::string_view text, std::string_view name) {
  return static_cast<int64_t>(LeadingNumber(FieldIn(text, name)));
}

std::vector<int64_t> NumbersIn(std::string_view line, size_t count) {
  std::vector<int64_t> numbers;
  for (const std::string_view word : Split(Trim(line), ' '))
    numbers.push_back(ParseInteger(word).value_or(0));
  numbers.resize(count);
  return numbers;
}

int64_t NsOfTicks(int64_t ticks) {
  static const int64_t tick_ns = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  return ticks * tick_ns;
}

int64_t ReadHostCpuNs() {
  enum { kUser = 0, kNice = 1, kSystem = 2, kStolen = 7 };
  const std::string head = ReadFile("/proc/stat", 256).value_or("");
  const std::vector<int64_t> ticks = NumbersIn(FieldIn(head, "cpu"), kStolen + 1);
  return NsOfTicks(ticks[kUser] + ticks[kNice] + ticks[kSystem] + ticks[kStolen]);
}

int64_t ReadOutOfMemoryKills() {
  return CounterIn(ReadFile("/proc/vmstat", 1 << 16).value_or(""), "oom_kill");
}

}  // namespace hangscope
