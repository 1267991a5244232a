// The payloads of `look`, which asks for records and stacks at once.
#pragma once

#include "schemas/payloads/collectives.h"
#include "schemas/payloads/unanswered.h"

namespace hangscope {

struct LookQuery {
  CollectivesQuery collectives;
  StacksQuery stacks;
  HANGSCOPE_ROW(collectives, stacks)
};

struct LookAnswer {
  Gathered<std::vector<RankCollectives>> collectives;
  Gathered<StacksAnswer> stacks;
  HANGSCOPE_ROW(collectives, stacks)
};

}  // namespace hangscope
