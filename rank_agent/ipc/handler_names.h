// What a handler may be called, and which names are ours or PyTorch's.
#pragma once

#include <algorithm>
#include <string_view>

namespace hangscope::probe {

inline constexpr size_t kMaxHandlerNameBytes = 63;

// Our own handlers, by names that no job can register. A profile's get `start_ns` and `end_ns`.
inline constexpr char kOwnHandlerMark = ':';
inline constexpr char kRangesHandler[] = ":ranges";
inline constexpr char kReducersHandler[] = ":reducers";
inline constexpr char kTorchHandler[] = ":torch";

// A list of handlers holds, for each, one of these, its name and a NUL.
inline constexpr char kRegisteredMark = 'r';
inline constexpr char kTorchsMark = 't';

inline bool IsHandlerName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxHandlerNameBytes &&
         std::ranges::all_of(name, [](char letter) {
           const char lower = static_cast<char>(letter | 0x20);
           return (lower >= 'a' && lower <= 'z') || (letter >= '0' && letter <= '9') ||
                  letter == '_' || letter == '-' || letter == '.';
         });
}

// `hangscope request` has commands of these names.
inline bool IsReservedName(std::string_view name) {
  constexpr std::string_view kNames[] = {"stacks", "nccl-trace", "profile", "ping", "tcpstore"};
  return std::ranges::count(kNames, name) > 0;
}

// Why we never call this handler of PyTorch's, or null.
inline const char* WhyRefused(std::string_view name) {
  if (name == "torch_profile")
    return "that handler can crash a rank: use `hangscope request profile --torch`";
  if (name == "pyspy_dump")
    return "that handler runs a program and pauses the rank: use `hangscope request stacks`";
  return nullptr;
}

// Whether this handler of PyTorch's reads the flight recorder.
inline bool ReadsRecorder(std::string_view name) {
  return name == "fr_trace_json" || name == "fr_dump_file" || name.starts_with("dump_nccl_trace");
}

}  // namespace hangscope::probe
