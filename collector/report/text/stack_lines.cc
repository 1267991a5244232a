#include "collector/report/text/stack_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

using Frames = std::vector<const Frame*>;

struct Recursion {
  size_t period = 0;
  size_t repeats = 0;  // after the first time
};

Recursion RecursionAt(const Frames& frames, size_t start) {
  constexpr size_t kLongestPeriod = 16;
  constexpr size_t kLeastRepeats = 3;
  for (size_t period = 1; period <= kLongestPeriod; ++period) {
    size_t end = start + period;
    while (end < frames.size() && *frames[end] == *frames[end - period]) ++end;
    if (const size_t repeats = (end - start) / period - 1; repeats >= kLeastRepeats)
      return {period, repeats};
  }
  return {};
}

// "torch", "threading.py" or "libc.so.6".
std::string PackageOf(const Frame& frame) {
  const std::string_view path = frame.Native() ? BaseName(frame.module) : ShortPath(frame.file);
  return Printable(path.starts_with('/') ? BaseName(path) : path.substr(0, path.find('/')));
}

std::string FoldLine(const Frames& frames, size_t begin, size_t end) {
  constexpr size_t kMostPackages = 3;
  std::vector<std::string> packages;
  for (size_t i = begin; i < end && packages.size() < kMostPackages; ++i) {
    std::string package = PackageOf(*frames[i]);
    if (std::ranges::count(packages, package) == 0) packages.push_back(std::move(package));
  }
  return fmt::format("... {} in {}", Count(end - begin, "frame"), Join(packages, ", "));
}

}  // namespace

std::vector<std::string> StackLines(const Stack& stack, size_t begin, size_t end, bool full) {
  Frames frames;
  for (size_t depth = begin; depth < end; ++depth)
    frames.push_back(&stack[stack.size() - 1 - depth]);
  const Stack user_frames = UserFrames(stack);
  const std::set<Frame> users(user_frames.begin(), user_frames.end());
  const auto foldable = [&](size_t i) {
    // Where ranks part inside a library, these say what each has gone on to.
    constexpr size_t kKeptAfterFork = 4;
    if (begin > 0 && i < kKeptAfterFork && i < frames.size() && !IsRuntime(*frames[i]))
      return false;
    return i < frames.size() && !users.contains(*frames[i]) && frames[i]->module != kUnreadFrames;
  };

  std::vector<std::string> lines;
  const auto show = [&](size_t from, size_t to) {
    for (; from < to; ++from) lines.push_back(Describe(*frames[from]));
  };
  for (size_t i = 0; i < frames.size();) {
    if (const auto [period, repeats] = full ? Recursion() : RecursionAt(frames, i); period != 0) {
      show(i, i + period);
      lines.push_back(
          fmt::format("... {} more times {}", repeats,
                      period == 1 ? "that frame" : fmt::format("those {} frames", period)));
      i += period * (repeats + 1);
      continue;
    }
    size_t run_end = i + 1;
    while (!full && foldable(i) && foldable(run_end)) ++run_end;
    // A run keeps the frame that was called, and its last. The innermost frames are what it is
    // doing.
    const bool innermost = run_end == frames.size() && end == stack.size();
    const size_t kept = !innermost ? 1 : stack.front().Native() ? 40 : 3;
    if (run_end - i > kept + 2) {
      show(i, i + 1);
      lines.push_back(FoldLine(frames, i + 1, run_end - kept));
      i = run_end - kept;
    }
    show(i, run_end);
    i = run_end;
  }
  return lines;
}

}  // namespace hangscope
