// The ruling. It alone makes findings, and so it alone blames a rank or ends a job.
#pragma once

#include <set>

#include "collector/analysis/verdict/verdict.h"

namespace hangscope {

// All yes gives culprits, any unknown gives suspects, and any no ends the claim.
using CheckTable = std::map<Kind, std::vector<Check>>;
const CheckTable& RequiredChecks();

struct Policy {
  // By default 3 s, or twice the job's usual pause.
  std::optional<double> hang_after_seconds;
  std::optional<double> slow_limit_seconds;
  // How long we must have watched for ourselves, since a rank's work shows only between looks.
  double least_watch_seconds = 1.9;
  std::set<Check> waived;  // since this kind of evidence can never answer them
  const CheckTable* table = &RequiredChecks();
};

Policy PolicyOf(const Snapshot& snapshot);

Verdict Decide(std::shared_ptr<const Facts> facts, const WaitGraph& graph,
               std::vector<Claim> claims, const Policy& policy);
// Reads the facts, and asks every rule.
Verdict Judge(const Snapshot& snapshot, const Policy& policy);

}  // namespace hangscope
