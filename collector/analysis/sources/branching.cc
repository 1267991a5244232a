#include "collector/analysis/sources/branching.h"

#include <algorithm>
#include <span>

#include "schemas/base/text.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

// Outermost first.
Stack PythonFrames(const Stack& stack) {
  Stack frames;
  std::copy_if(stack.rbegin(), stack.rend(), std::back_inserter(frames), [](const Frame& frame) {
    return !frame.Native() && frame.file.find("/_hangscope/") == std::string::npos;
  });
  return frames;
}

// Hosts may keep the code under different paths.
bool SameFunction(const Frame& one, const Frame& other) {
  return one.function == other.function && BaseName(one.file) == BaseName(other.file);
}

bool SameLine(const Frame& one, const Frame& other) {
  return one.line == other.line && SameFunction(one, other);
}

bool IsPublic(const Frame& frame) {
  return std::ranges::none_of(std::array{"_", "<", "wrap", "inner", "decorat"},
                              [&](const char* start) { return frame.function.starts_with(start); });
}

// `frames` begin with the last function that both are in.
Branching::Side SideOf(Rank rank, const Stack& whole, std::span<const Frame> frames) {
  Branching::Side side{.rank = rank,
                       .line = frames.front(),
                       .in_backward = InBackward(whole),
                       .in_checkpoint = InDistributedCheckpoint(whole)};
  for (const Frame& frame : frames.subspan(1)) {
    if (IsRuntime(frame)) continue;
    if (!side.called || (!IsPublic(*side.called) && IsPublic(frame))) side.called = frame;
    side.deepest = frame;
  }
  const auto first = std::ranges::find_if(frames.subspan(1), [](const Frame& frame) {
    return IsPublic(frame) || frame.function.ends_with("__");
  });
  if (!side.called && first != frames.end()) side.called = *first;
  return side;
}

}  // namespace

std::optional<Branching> FindBranching(Rank odd, const Stack* its_stack, Rank usual,
                                       const Stack* usual_stack) {
  if (its_stack == nullptr || usual_stack == nullptr) return std::nullopt;
  const Stack ours = PythonFrames(*its_stack);
  const Stack theirs = PythonFrames(*usual_stack);
  auto [our, their] = std::ranges::mismatch(ours, theirs, SameLine);
  if (our == ours.end() || their == theirs.end()) return std::nullopt;
  if (!SameFunction(*our, *their)) {
    if (our == ours.begin()) return std::nullopt;
    --our;
    --their;
  }
  const auto own = InnermostUserFrame(*its_stack);
  const auto peers_own = InnermostUserFrame(*usual_stack);
  Branching found{SideOf(odd, *its_stack, {our, ours.end()}),
                  SideOf(usual, *usual_stack, {their, theirs.end()}),
                  own && peers_own && SameLine(*own, *peers_own)};
  if (IsRuntime(found.odd.Place())) return std::nullopt;
  return found;
}

}  // namespace hangscope
