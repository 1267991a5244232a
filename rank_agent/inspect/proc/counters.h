// The kernel's counters, in the forms that its text files share. What is missing counts as 0.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hangscope {

// The rest of the line that begins with `name` and a colon or a space.
std::string_view FieldIn(std::string_view text, std::string_view name);
uint64_t LeadingNumber(std::string_view text, int base = 10);
int64_t CounterIn(std::string_view text, std::string_view name);
// The first `count` of a line's numbers.
std::vector<int64_t> NumbersIn(std::string_view line, size_t count);
int64_t NsOfTicks(int64_t ticks);

// With what a hypervisor has taken, and without interrupts, which the job's own traffic causes.
int64_t ReadHostCpuNs();
int64_t ReadOutOfMemoryKills();

}  // namespace hangscope
