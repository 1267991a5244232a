// What a job's console logs say beyond how each rank has ended. It is never saved.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schemas/payloads/ending.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

struct Quote {
  std::string file;
  int64_t line = 0;
  std::string text;
};

// An operation in which some ranks have timed out.
struct LoggedWait {
  std::string operation;  // empty if the log does not say
  int64_t sequence = 0;
  std::string group;
  RankSet waiters;
  RankSet missing;
  RankSet idle;           // of those, the ones that say themselves that they never came
  bool complete = false;  // every member is accounted for
};

// A fatal error in a line that names no rank.
struct StrayError {
  Ending ending;
  Stack frames;
  std::string traceback;
  Quote quote;
  // Ray says these.
  std::string actor;
  std::string host;
  int32_t pid = 0;
};

struct HostTrouble {
  enum Kind { kPortDown, kNodeFailure, kOutOfMemory };

  Kind kind = kPortDown;
  std::string host;
  RankSet ranks;  // those that are known to run there
  std::vector<Quote> quotes;
};

struct JobLog {
  std::map<Rank, std::vector<Quote>> quotes;
  std::vector<LoggedWait> waits;
  std::vector<StrayError> strays;  // no two alike
  std::vector<HostTrouble> hosts;
  // The job was ended from outside before anything failed. `reason` is Slurm's, or else empty.
  struct Cancellation {
    std::string reason;
    Quote quote;
  };
  std::optional<Cancellation> cancellation;
};

}  // namespace hangscope
