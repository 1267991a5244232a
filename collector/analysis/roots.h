// Judges ranks that others wait for, and that wait for nobody as far as we can see.
#pragma once

#include <vector>

#include "collector/analysis/waits/wait_graph.h"

namespace hangscope {

struct RootFindings {
  // Ranks of one kind and at one place share a finding.
  std::vector<Finding> clear;
  // Ranks that could be waiting for someone without our seeing it.
  RankSet unseen;
};

// `holders` are those of `roots` that still hold a collective which their peers have finished.
RootFindings JudgeRoots(const Scene& scene, const RankSet& roots, const RankSet& holders);

// For when nothing else explains the hang. With `sole_lead`, no other wait is unexplained either.
std::vector<Finding> JudgeUnseen(const Scene& scene, const RankSet& unseen, bool sole_lead);

}  // namespace hangscope
