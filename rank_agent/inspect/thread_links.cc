#include "rank_agent/inspect/thread_links.h"

#include <algorithm>
#include <set>

#include "rank_agent/inspect/python/python_variables.h"

namespace hangscope {
namespace {

constexpr size_t kMostThreads = 64;
constexpr size_t kMostFrames = 64;

using Scope = PythonReader::Scope;

bool IsWaitingLibrary(const Frame& frame) {
  return frame.function != "run" && !frame.function.starts_with("_bootstrap") &&
         (frame.file.ends_with("/threading.py") || frame.file.ends_with("/queue.py") ||
          frame.file.ends_with("/concurrent/futures/_base.py"));
}

class Linker {
 public:
  Linker(ProcessStacks& process, const std::vector<StackGroup>& groups, bool forked)
      : python_(process.Python()), groups_(groups), forked_(forked) {
    for (const ProcessStacks::Thread& thread : process.ThreadsRead()) {
      if (threads_.size() == kMostThreads) break;
      Seen& seen = threads_.emplace_back(Seen{thread.id});
      try {
        if (!thread.python) continue;
        seen.pthread = python_.PthreadOf(*thread.python);
        seen.object = python_.Identify(*thread.python).object;
        seen.scopes = python_.Scopes(*thread.python, kMostFrames);
      } catch (const TornRead&) {
        // It has just ended.
      }
    }
  }

  std::vector<Link> Run() && {
    for (uint32_t index = 0; index < threads_.size(); ++index) {
      const auto& states = groups_[index].states;
      try {
        if (!states.empty() && states[0].call == "futex") Follow(index, states[0]);
      } catch (const TornRead&) {
        // Then it does not wait any more.
      }
    }
    return std::move(links_);
  }

 private:
  struct Seen {
    pid_t id = 0;
    uint64_t pthread = 0;
    uint64_t object = 0;
    std::vector<Scope> scopes;
    std::optional<std::set<uint64_t>> reachable;
  };

  // Returns whether there is any.
  bool LinkTo(uint32_t from, Link::How how, const auto& test) {
    const size_t before = links_.size();
    for (uint32_t to = 0; to < threads_.size(); ++to) {
      if ((to != from || how == Link::kHoldsLock) && test(threads_[to]))
        links_.push_back({from, to, how});
    }
    return links_.size() > before;
  }

  bool LinkToSharers(uint32_t from, uint64_t object) {
    return LinkTo(from, Link::kShares, [&](Seen& other) {
      if (!other.reachable) {
        other.reachable.emplace();
        for (const Scope& scope : other.scopes) {
          // One that waits for the same thing is no cause.
          if (IsWaitingLibrary(scope.frame)) continue;
          for (const auto& [name, reached] : Reachable(objects_, scope, 1))
            other.reachable->insert(reached);
        }
      }
      return other.reachable->contains(object);
    });
  }

  // The lock that it is, or is a method of; else 0.
  uint64_t LockIn(uint64_t operand) const {
    const bool method = objects_.TypeName(operand).starts_with("builtin_");
    const uint64_t object = method ? objects_.Field(operand, 1) : operand;
    const std::string& type = objects_.TypeName(object);
    return type == "_thread.lock" || type == "_thread.RLock" ? object : 0;
  }

  void FollowLock(uint32_t from, uint64_t lock, bool timed) {
    const uint64_t owner = objects_.TypeName(lock) == "_thread.RLock" ? objects_.Field(lock, 1) : 0;
    const bool held = LinkTo(from, Link::kHoldsLock, [&](const Seen& other) {
      if (owner != 0) return other.pthread == owner && &other != &threads_[from];
      return std::ranges::any_of(other.scopes, [&](const Scope& scope) {
        return std::ranges::any_of(scope.entered,
                                   [&](uint64_t one) { return LockIn(one) == lock; });
      });
    });
    if (!held && !LinkToSharers(from, lock) && forked_ && !timed)
      links_.push_back({from, from, Link::kForkedLock});
  }

  void Follow(uint32_t from, const ThreadState& state) {
    const auto is_target = [&](const Seen& other) { return other.id == state.target.pid; };
    if (state.target.kind == Resource::kMutex && LinkTo(from, Link::kHoldsLock, is_target)) return;
    if (state.target.kind == Resource::kThread && LinkTo(from, Link::kEnd, is_target)) return;
    const std::vector<Scope>& scopes = threads_[from].scopes;
    const auto caller = std::ranges::find_if_not(scopes, IsWaitingLibrary, &Scope::frame);
    if (caller == scopes.begin()) {
      for (const uint64_t operand : scopes.empty() ? std::vector<uint64_t>() : caller->operands) {
        if (const uint64_t lock = LockIn(operand))
          return FollowLock(from, lock, state.timer_seconds.has_value());
      }
      return;
    }
    const Scope& called = caller[-1];
    const uint64_t self = called.variables.contains("self") ? called.variables.at("self") : 0;
    if (called.frame.function == "_shutdown") {
      LinkTo(from, Link::kKeepsAlive, [&](const Seen& other) {
        return other.object != 0 &&
               objects_.Integer(objects_.Attribute(other.object, "_daemonic")) == 0;
      });
    } else if (self != 0 &&
               !LinkTo(from, Link::kEnd, [&](const Seen& other) { return other.object == self; })) {
      LinkToSharers(from, self);
    }
  }

  PythonReader& python_;
  const PythonObjects& objects_ = python_.Objects();
  const std::vector<StackGroup>& groups_;
  const bool forked_;
  std::vector<Seen> threads_;
  std::vector<Link> links_;
};

}  // namespace

std::vector<Link> LinkThreads(ProcessStacks& process, const std::vector<StackGroup>& groups,
                              bool forked) {
  return process.Note().empty() ? Linker(process, groups, forked).Run() : std::vector<Link>();
}

}  // namespace hangscope
