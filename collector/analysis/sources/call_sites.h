// Where ranks made their calls.
#pragma once

#include <optional>

#include "collector/analysis/facts/facts.h"

namespace hangscope {

// The stack from which `rank` made its call at this position; null unless its records say.
const Stack* CallStack(const Facts& facts, Rank rank, const ProcessGroup& group, int64_t sequence,
                       bool p2p);
// The user's line in that.
std::optional<Frame> CallSite(const Facts& facts, Rank rank, const ProcessGroup& group,
                              int64_t sequence, bool p2p);

// Where two ranks' calls first paired up from different lines.
struct Divergence {
  ProcessGroup group;
  int64_t sequence = 0;
  Frame culprit;
  Frame peers;
};

// Two equal calls from different lines pair up without complaint, and the job hangs steps later.
// Nothing if they were in step until `sequence`, or if the records do not go back far enough.
std::optional<Divergence> FindDivergence(const Facts& facts, const ProcessGroup& group,
                                         int64_t sequence, Rank culprit, Rank peer);

}  // namespace hangscope
