#include "collector/analysis/verdict/docket.h"

#include <algorithm>
#include <map>

namespace hangscope {
namespace {

bool IsFailure(const Claim& claim) {
  return std::holds_alternative<FailureDetail>(claim.detail);
}

bool IsLogged(const Claim& claim) {
  return std::holds_alternative<LogDetail>(claim.detail);
}

bool IsDeviceFault(const Claim& claim) {
  return std::holds_alternative<DeviceDetail>(claim.detail);
}

// A network that is down stalls every group, and that is one finding.
void MergeStalls(const Facts& facts, const WaitGraph& graph, std::vector<Case>& cases) {
  std::map<std::tuple<JobState, bool, Wait::Type>, Case*> alike;
  for (Case& one : cases) {
    Claim& claim = one.claim;
    if (one.yields_to || claim.kind != Kind::kStalled || !claim.accused.empty() ||
        IsDeviceFault(claim))
      continue;
    const Wait::Type type = facts.waits.all[claim.cause.waits.front()].type;
    Case& first = *alike.try_emplace({claim.state, claim.may_follow, type}, &one).first->second;
    if (&first == &one) continue;
    std::ranges::copy(claim.cause.waits, std::back_inserter(first.claim.cause.waits));
    first.after_failure |= one.after_failure;
    first.claim.fallen |= claim.fallen;
    one.yields_to = Kind::kStalled;
  }
  for (const auto& [key, first] : alike) first->trail = graph.Trace(first->claim.cause);
}

// A claim can yield only to one that comes earlier in this order.
int Precedence(const Case& one) {
  const Claim& claim = one.claim;
  if (std::holds_alternative<RaisedDetail>(claim.detail)) return -1;
  if (claim.kind == Kind::kMismatch) return 0;
  if (IsDeviceFault(claim)) return 1;
  if (!claim.may_follow) return claim.kind == Kind::kExited ? 1 : 2;
  if (claim.kind == Kind::kExited) return 4;
  return claim.kind == Kind::kStraggler ? 6 : one.after_failure ? 3 : 5;
}

bool HoldsUpTheJob(const Facts& facts, const Case& one) {
  if (!one.trail.nearest.empty() || one.claim.kind == Kind::kStopped || IsLogged(one.claim))
    return true;
  return IsFailure(one.claim) && !facts.failures.back().outlived &&
         one.claim.cause.ranks == facts.failures.back().ended;
}

class Precedents {
 public:
  explicit Precedents(const Facts& facts) : facts_(facts), by_wait_(facts.waits.all.size()) {}

  Case* For(const Case& one) const {
    const auto earlier = [&](Case* other) {
      return other != nullptr && Precedence(*other) < Precedence(one) ? other : nullptr;
    };
    // A stopped rank is a fact, whoever else its peers wait for.
    const std::vector<size_t>& waits = one.trail.nearest;
    if (!waits.empty() && one.claim.kind != Kind::kStopped && !IsFailure(one.claim) &&
        std::ranges::all_of(waits, [&](size_t wait) { return earlier(by_wait_[wait]); }))
      return by_wait_[waits.front()];
    // What we cannot see into may well be waiting for a cause that we can.
    if (!one.claim.may_follow) return nullptr;
    if (!IsFailure(one.claim)) return earlier(of_waits_);
    return one.claim.cause.ranks == facts_.failures.back().ended ? earlier(of_failures_) : nullptr;
  }

  void Add(Case& one) {
    const Kind kind = one.claim.kind;
    if (of_waits_ == nullptr && HoldsUpTheJob(facts_, one)) of_waits_ = &one;
    if (of_failures_ == nullptr && one.after_failure &&
        (kind != Kind::kExited || IsLogged(one.claim)))
      of_failures_ = &one;
    if (kind != Kind::kMismatch && kind != Kind::kExited && !IsDeviceFault(one.claim)) return;
    for (const auto* waits : {&one.trail.nearest, &one.trail.further}) {
      for (const size_t wait : *waits) {
        if (by_wait_[wait] == nullptr) by_wait_[wait] = &one;
      }
    }
  }

 private:
  const Facts& facts_;
  std::vector<Case*>
      by_wait_;  // a mismatch, an exit or a fault, after which that wait could never end
  Case* of_waits_ = nullptr;
  Case* of_failures_ = nullptr;
};

}  // namespace

std::vector<Case> MakeDocket(const Facts& facts, const WaitGraph& graph,
                             std::vector<Claim> claims) {
  const bool dying = !facts.failures.empty() && !facts.failures.back().requested &&
                     !facts.failures.back().outlived;
  std::vector<Case> cases;
  for (Claim& claim : claims) {
    Trail trail = graph.Trace(claim.cause);
    const bool timed_out = std::ranges::any_of(
        trail.nearest, [&](size_t wait) { return facts.waits.all[wait].timed_out; });
    const bool after_failure = claim.kind == Kind::kMismatch ? dying
                               : claim.kind == Kind::kExited ? IsFailure(claim) || IsLogged(claim)
                                                             : timed_out;
    cases.push_back({std::move(claim), std::move(trail), after_failure});
  }
  std::ranges::stable_sort(cases, {}, Precedence);
  Precedents precedents(facts);
  for (Case& one : cases) {
    if (Case* winner = precedents.For(one)) {
      one.yields_to = winner->claim.kind;
      winner->claim.fallen |= one.claim.fallen;
    } else {
      precedents.Add(one);
    }
  }
  MergeStalls(facts, graph, cases);
  return cases;
}

}  // namespace hangscope
