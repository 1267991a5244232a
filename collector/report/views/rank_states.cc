#include "collector/report/views/rank_states.h"

#include <algorithm>

namespace hangscope {

RankStates StatesOf(const Pulse& pulse, const Diagnosis& diagnosis) {
  RankSet culprits;
  RankSet suspects;
  RankSet waiting;
  for (const Finding& finding : diagnosis.findings) {
    culprits |= finding.culprits;
    suspects |= finding.suspects;
    // A straggler's peers wait at every step, and make progress all the same.
    if (finding.kind != Kind::kStraggler) waiting |= finding.waiting;
  }
  RankSet left = RankSet::FirstN(pulse.world_size);
  RankStates states = {{"culprit", culprits},      {"suspect", suspects},
                       {"failed", pulse.failed},   {"exited", pulse.exited},
                       {"stopped", pulse.stopped}, {"silent", pulse.unheard},
                       {"waiting", waiting},       {"idle", pulse.idle},
                       {"running", pulse.moving},  {"unseen", left}};
  for (auto& [state, ranks] : states) {
    ranks = ranks & left;
    left = left - ranks;
  }
  return states;
}

const RankSet& RanksIn(const RankStates& states, std::string_view state) {
  return std::ranges::find(states, state, &RankStates::value_type::first)->second;
}

Pulse PulseOf(const Snapshot& snapshot) {
  const Look& look = snapshot.looks.back();
  Pulse pulse{.world_size = snapshot.world_size, .unheard = look.unheard};
  for (const auto& entry : look.directory) {
    if (entry.first >= snapshot.world_size) break;
    for (const Rank rank : RanksOf(entry).ToVector())
      pulse.Add(rank, entry.second.info, entry.second.info.idle, !look.unheard.Contains(rank));
  }
  std::vector<Rank> recorded(look.collectives.size());
  std::ranges::transform(look.collectives, recorded.begin(), &RankCollectives::rank);
  pulse.idle |= RankSet::Of(std::move(recorded)) - pulse.moving;
  return pulse;
}

}  // namespace hangscope
