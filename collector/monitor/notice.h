// Something that the owner of a job should hear of, short of an incident.
#pragma once

#include "schemas/base/rank_set.h"

namespace hangscope {

struct Notice {
  enum Type {
    kNoRanks,
    kUnwatchedCluster,
    kUnseenRanks,
    kLostSight,
    kHeardAgain,
    kRecovered,
    kBackToSpeed,  // `seconds` are a step's
    kFailedSince,  // the open incident
    kNoProof,      // so the job is not ended yet
    kStandstill,
    kEndedInStandstill
  };

  Type type;
  RankSet ranks;
  double seconds = 0;
};

}  // namespace hangscope
