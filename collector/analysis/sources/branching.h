// Where two ranks' stacks part, in the job's own code or inside a framework.
#pragma once

#include <optional>

#include "schemas/payloads/stacks.h"

namespace hangscope {

struct Branching {
  struct Side {
    Rank rank = 0;
    Frame line;  // in the last function that both are in
    // The first public function below that, and the last one outside Python's and torch's own.
    std::optional<Frame> called;
    std::optional<Frame> deepest;
    bool in_backward = false;
    bool in_checkpoint = false;  // a distributed one

    const Frame& Place() const { return called && deepest ? *called : line; }
  };

  Side odd;
  Side usual;
  bool in_library = false;  // so the job's own line is the same on both
};

// Nothing if they do not part, or only within Python's and torch's own code.
std::optional<Branching> FindBranching(Rank odd, const Stack* its_stack, Rank usual,
                                       const Stack* usual_stack);

}  // namespace hangscope
