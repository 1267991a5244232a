#include "collector/trace/chrome_trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace hangscope {
namespace {

struct Slice {
  uint32_t frame;
  int64_t begin_us;
  int64_t end_us;
};

std::string Quote(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

// A slice lasts while its function stays on the stack, whatever line it is at. Callers come before
// their callees, which is how a viewer nests slices that begin and end together.
std::vector<Slice> SlicesOf(const ThreadProfile& thread, const RankProfile& profile) {
  const auto same_function = [&](uint32_t left, uint32_t right) {
    const Frame& first = profile.frames[left];
    const Frame& second = profile.frames[right];
    return left == right || (first.function == second.function && first.file == second.file);
  };
  std::vector<Slice> slices;
  std::vector<size_t> open;
  std::vector<uint32_t> stack;
  for (const StackChange& change : thread.changes) {
    const int64_t now_us = change.offset_ns / 1000;
    stack.clear();
    for (int32_t node = change.node; node != kNoNode; node = profile.nodes[node].parent) {
      stack.push_back(profile.nodes[node].frame);
    }
    std::ranges::reverse(stack);
    size_t kept = 0;
    while (kept < std::min(open.size(), stack.size()) &&
           same_function(slices[open[kept]].frame, stack[kept])) {
      ++kept;
    }
    for (; open.size() > kept; open.pop_back()) slices[open.back()].end_us = now_us;
    for (size_t depth = kept; depth < stack.size(); ++depth) {
      open.push_back(slices.size());
      slices.push_back({stack[depth], now_us, now_us});
    }
  }
  return slices;
}

std::string Metadata(std::string_view name, uint32_t pid, uint32_t tid, std::string_view argument) {
  return fmt::format(R"({{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{{}}}}})", name, pid, tid,
                     argument);
}

}  // namespace

ChromeTrace::ChromeTrace(Sink sink, int64_t start_ns) : sink_(std::move(sink)) {
  sink_(fmt::format(R"({{"displayTimeUnit":"ms","baseTimeNanoseconds":{},"traceEvents":[)",
                    start_ns));
}

void ChromeTrace::Add(const RankProfile& profile) {
  const uint32_t pid = profile.rank + 1;  // Viewers take 0 for the kernel's idle task.
  const uint32_t first_tid = last_thread_id_ + 1;
  const std::string name =
      fmt::format("rank {} ({}, pid {})", profile.rank, profile.host, profile.pid);
  Emit(Metadata("process_name", pid, first_tid, "\"name\":" + Quote(name)));
  Emit(Metadata("process_sort_index", pid, first_tid,
                fmt::format("\"sort_index\":{}", profile.rank)));

  std::vector<std::string> described;
  described.reserve(profile.frames.size());
  for (const Frame& frame : profile.frames) {
    described.push_back(fmt::format(R"("name":{},"args":{{"file":{},"line":{}}})",
                                    Quote(frame.function), Quote(frame.file), frame.line));
  }
  for (const ThreadProfile& thread : profile.threads) {
    const uint32_t tid = ++last_thread_id_;
    Emit(Metadata("thread_name", pid, tid, "\"name\":" + Quote(thread.name)));
    for (const auto& [frame, begin_us, end_us] : SlicesOf(thread, profile)) {
      if (end_us <= begin_us) continue;
      Emit(fmt::format(R"({{"ph":"X","cat":"python","pid":{},"tid":{},"ts":{},"dur":{},{}}})", pid,
                       tid, begin_us, end_us - begin_us, described[frame]));
    }
  }
}

void ChromeTrace::Finish() {
  sink_("\n]}\n");
}

void ChromeTrace::Emit(std::string_view event) {
  sink_(std::exchange(first_event_, false) ? "\n" : ",\n");
  sink_(event);
}

}  // namespace hangscope
