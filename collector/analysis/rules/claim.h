// What a rule says: that some ranks are the cause of some waits. It convicts nobody.
#pragma once

#include <map>
#include <variant>

#include "collector/analysis/rules/disagreement.h"
#include "collector/analysis/sources/branching.h"
#include "collector/analysis/sources/call_sites.h"
#include "collector/analysis/sources/lost_time.h"
#include "collector/analysis/sources/spot_shares.h"
#include "collector/analysis/sources/trend.h"
#include "collector/analysis/waits/wait_graph.h"

namespace hangscope {

// In order of precedence.
enum class JobState { kHealthy, kUnknown, kSlow, kHung, kFailed };
inline constexpr JobState kJobStates[] = {JobState::kHealthy, JobState::kUnknown, JobState::kSlow,
                                          JobState::kHung, JobState::kFailed};

enum class Kind {
  kMismatch,
  kExited,
  kStopped,
  kSilent,
  kNeverJoined,
  kAbsent,
  kCycle,
  kStalled,
  kBusy,
  kStraggler,
  kSlowdown,
  kHeavyStage,
  kUneven
};

// It is about how fast the job moves, and rests on no wait.
inline bool IsOfPace(Kind kind) {
  return kind >= Kind::kStraggler;
}
// It never accuses a rank, and may last for as long as the job does.
inline bool IsBlameless(Kind kind) {
  return kind > Kind::kStraggler;
}

// What must be so before a rank is blamed. verdict/checks.cc says which a kind needs.
enum class Check {
  // The ruling answers these from the facts, unless the rule has.
  kFresh,           // what is known of the accused is of the present
  kNeeded,          // the wait needs each of them
  kWaitsForNobody,  // they are in no wait of their own
  kNotWorking,
  kUnannounced,  // nobody involved is within expect_pause
  kLasted,
  kSeenTwice,
  // The rule answers these.
  kMajority,
  kUnrequested,
  kFirst,
  kOthersRun,
  kHostDown,
  kOneHost,
  kOthersOnlyWait,
  kBrokeOrder,
  kSingledOut,
};

struct MismatchDetail {
  Disagreement disagreement;
  std::optional<Frame> odd_site;
  std::optional<Frame> usual_site;
  std::optional<Divergence> divergence;
  Habit habit;  // of the second side, if that alone broke it in a tie
};

struct GroupOrderDetail {
  int64_t turn = 0;
  const GroupBegun* odd = nullptr;
  const GroupBegun* usual = nullptr;
  RankSet odd_ranks;
  RankSet usual_ranks;
};

// In a cycle.
struct ResourceDetail {
  const Awaited* awaited = nullptr;
  size_t holders_wait = 0;
};

struct FailureDetail {
  enum Cause { kOwn, kLeft, kUnseen, kAborted, kPassedOn, kGaveUp, kTold };

  Cause cause = kOwn;
  Rank first = 0;
  RankSet others;  // that had left without failing, that it gave up on, or that may have told it
};

// What a log tells of no one rank. With neither of these, the job was ended from outside.
struct LogDetail {
  const HostTrouble* host = nullptr;
  const StrayError* stray = nullptr;
};

struct SilenceDetail {
  bool cut_off = false;  // the accused are heard, and it is their link that is down
  bool host_answers = false;
};

struct CycleDetail {
  std::vector<std::pair<Rank, size_t>> path;
  Habit habit;  // of the first of the accused
};

struct RaisedDetail {};

// Only requests wait for the accused, or lead round to them.
struct RequestDetail {
  RankSet stuck;    // the rest of the accused wait for these, and hold up their peers
  RankSet at_ease;  // their peers that wait for the next request
};

struct DeviceDetail {
  std::vector<const DeviceFault*> faults;
};

struct StragglerDetail {
  Rank worst = 0;
  size_t count = 0;
  double mean_seconds = 0;
  double span_seconds = 0;
  double share = 0;  // of its peers' time
  RankSet peers;
  std::optional<LostTime> lost;
  enum { kByArrivals, kByDurations, kByIdleTime, kByWork, kByClock } basis = kByArrivals;
};

struct SlowdownDetail {
  enum Cause { kUnknown, kFunction, kCommunication, kNeighbour, kCrowding };

  Slowdown change;
  Rank first_rank = 0;  // of its world
  Cause cause = kUnknown;
  LineShare gained;  // in seconds a step
  RankSet asked;
  RankSet ranks;               // those of them that show the cause
  double starved_seconds = 0;  // more in each step
  double foreign_cores = 0;    // more than before
};

struct StageDetail {
  size_t stage = 0;
  size_t stages = 0;
  RankSet ranks;
  double work = 0;  // shares of the time
  double others_work = 0;
  LineShare excess;
};

struct UnevenDetail {
  RankSet ranks;
  double collecting = 0;  // a rank's mean share, if that is the cause
  size_t rounds = 0;
  size_t leaders = 0;  // how many ranks have come last in those
  LineShare excess;    // in seconds, of a round in which a rank comes last
};

// It points into the facts.
using Detail =
    std::variant<std::monostate, MismatchDetail, FailureDetail, SilenceDetail, CycleDetail,
                 RaisedDetail, DeviceDetail, StragglerDetail, GroupOrderDetail, ResourceDetail,
                 RequestDetail, LogDetail, SlowdownDetail, StageDetail, UnevenDetail>;

struct Claim {
  Kind kind = Kind::kAbsent;
  JobState state = JobState::kHung;
  RankSet accused;
  Sink cause;                      // from which the waiting ranks are traced
  std::map<Check, Truth> answers;  // one that is left out is unknown
  std::optional<Frame> where;
  std::optional<Branching> branching;
  RankSet fallen;      // ranks that have failed or been ended since
  RankSet to_compare;  // whose call sites or profiles would give `where`
  Detail detail;
  double price = 0;  // the share of the job's time that mending it would win back

  bool may_follow = false;      // a cause that it does not name could account for it
  bool may_be_at_work = false;  // unseen, so that it gets as long as work does
  bool may_be_idle = false;     // by design, so that no length of time proves anything
  bool certain = false;         // no further waiting could end it
  bool dead_end = false;        // there is positive evidence that it cannot advance
};

}  // namespace hangscope
