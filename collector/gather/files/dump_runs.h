// Tells the dumps of the newest run from leftovers, which PyTorch's reuse of names makes common.
// Times alone never prove a leftover: its records must also be at odds with the newer ones'.
#pragma once

#include <vector>

#include "collector/gather/files/dump_file.h"

namespace hangscope {

struct Age {
  enum Run {
    kNewest,
    kLikelyNewest,   // its records fit the newer dumps', if its clock is behind
    kLikelyEarlier,  // they fit only if its clock is days behind
    kEarlier,
  };
  Run run = kNewest;
  int64_t behind_ns = 0;
};

// One for each. One without records, or without times, counts as of the newest run.
std::vector<Age> AgesOf(const std::vector<DumpFile>& dumps);

}  // namespace hangscope
