// Which checks each kind needs, and which of them some evidence can never answer.
#include "collector/analysis/verdict/decide.h"

namespace hangscope {

const CheckTable& RequiredChecks() {
  using enum Check;
  static const CheckTable kTable = {
      {Kind::kMismatch, {kMajority, kSeenTwice}},
      {Kind::kExited, {kUnrequested, kFirst, kNeeded, kLasted, kSeenTwice}},
      {Kind::kStopped, {kOthersRun, kLasted, kSeenTwice}},
      {Kind::kSilent, {kHostDown, kOneHost, kOthersOnlyWait, kUnannounced, kLasted, kSeenTwice}},
      {Kind::kNeverJoined, {kWaitsForNobody, kNotWorking, kUnannounced, kLasted, kSeenTwice}},
      {Kind::kAbsent,
       {kFresh, kNeeded, kWaitsForNobody, kNotWorking, kUnannounced, kLasted, kSeenTwice}},
      {Kind::kCycle, {kBrokeOrder, kUnannounced, kLasted, kSeenTwice}},
      {Kind::kStalled, {kSingledOut, kUnannounced, kLasted, kSeenTwice}},
      {Kind::kBusy, {kFresh, kNeeded, kWaitsForNobody, kUnannounced, kLasted, kSeenTwice}},
      {Kind::kStraggler, {kSingledOut, kUnannounced, kLasted, kSeenTwice}},
      // These blame nobody, and rest on many steps.
      {Kind::kSlowdown, {}},
      {Kind::kHeavyStage, {}},
      {Kind::kUneven, {}}};
  return kTable;
}

Policy PolicyOf(const Snapshot& snapshot) {
  Policy policy{snapshot.hang_after_seconds, snapshot.slow_limit_seconds};
  if (!snapshot.live) policy.waived = {Check::kNotWorking, Check::kLasted};
  if (!snapshot.history && (!snapshot.live || snapshot.looks.size() > 1))
    policy.waived.insert(Check::kSeenTwice);
  if (!snapshot.knocks) policy.waived.insert(Check::kHostDown);
  return policy;
}

}  // namespace hangscope
