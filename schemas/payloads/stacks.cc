#include "schemas/payloads/stacks.h"

#include <algorithm>
#include <utility>

namespace hangscope {
namespace {

constexpr size_t kMostResources = 64;

void KeepCommon(Resource& into, const Resource& other) {
  if (into.kind != other.kind) into = {};
  if (into.name != other.name) into = {into.IsLockOrKey() ? into.kind : Resource::kNone};
  if (into.port != other.port) into.port = 0;
  if (into.inode != other.inode) into.inode = 0;
  if (into.pid != other.pid) into.pid = 0;
}

void Absorb(StackGroup& into, StackGroup&& other) {
  into.ranks |= other.ranks;
  into.count += other.count;
  into.holding_gil |= other.holding_gil;
  into.holding_lock |= other.holding_lock;
  into.waiting_for_gpu |= other.waiting_for_gpu;
  into.delegating |= other.delegating;
  for (ThreadState& state : other.states) {
    const auto like = std::ranges::find_if(into.states, [&](const ThreadState& known) {
      if (known.state != state.state || known.call != state.call) return false;
      // Whom a rank waits for depends on these, so they are kept apart while they are few.
      if (!known.target.IsLockOrKey() && !state.target.IsLockOrKey()) return true;
      const bool full = into.states.size() > kMostResources;
      return known.target.kind == state.target.kind &&
             (known.target.name == state.target.name || full);
    });
    if (like == into.states.end()) {
      into.states.push_back(std::move(state));
      continue;
    }
    like->ranks |= state.ranks;
    KeepCommon(like->target, state.target);
    like->timer_seconds = std::max(like->timer_seconds, state.timer_seconds);
  }
  if (!other.usage) return;
  if (!into.usage) into.usage = other.usage;
  for (Span Usage::*member :
       {&Usage::interval_ms, &Usage::cpu_ms, &Usage::io_bytes, &Usage::memory_bytes}) {
    Span& span = *into.usage.*member;
    span = {std::min(span.least, (*other.usage.*member).least),
            std::max(span.most, (*other.usage.*member).most)};
  }
}

}  // namespace

std::vector<StackGroup> GroupsOf(const std::vector<StackGroup>& groups, const RankSet& ranks) {
  std::vector<StackGroup> kept;
  for (const StackGroup& group : groups) {
    if (!Overlap(group.ranks, ranks)) continue;
    StackGroup& part = kept.emplace_back(group);
    for (RankSet* set : {&part.ranks, &part.holding_gil, &part.holding_lock, &part.waiting_for_gpu,
                         &part.delegating})
      *set = *set & ranks;
    for (ThreadState& state : part.states) state.ranks = state.ranks & ranks;
    std::erase_if(part.states, [](const ThreadState& state) { return state.ranks.empty(); });
  }
  return kept;
}

void StackMerger::Add(StackGroup group) {
  if (group.ranks.empty()) return;
  auto key = std::tuple(std::move(group.helper), std::move(group.thread), std::move(group.note),
                        std::move(group.frames));
  Absorb(groups_.try_emplace(std::move(key), StackGroup{.count = 0}).first->second,
         std::move(group));
}

std::vector<StackGroup> StackMerger::Groups() const {
  std::vector<StackGroup> groups;
  groups.reserve(groups_.size());
  for (const auto& [key, rest] : groups_) {
    StackGroup& group = groups.emplace_back(rest);
    std::tie(group.helper, group.thread, group.note, group.frames) = key;
    std::ranges::sort(group.states, {}, &ThreadState::ranks);
  }
  std::ranges::stable_sort(groups, {}, [](const StackGroup& group) {
    return std::pair(group.ranks.size(), group.ranks.First());
  });
  return groups;
}

}  // namespace hangscope
