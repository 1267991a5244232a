// The words for what sets the accused apart from their peers: their branch, variables and set-up.
#include <algorithm>

#include "collector/report/words/wording.h"

namespace hangscope {
namespace {

// Those on which all peers that have any agree.
std::vector<Difference> Differences(const RankDetails& odd,
                                    const std::vector<const RankDetails*>& peers,
                                    NamedValues RankDetails::*which) {
  std::vector<Difference> found;
  for (const auto& [name, value] : odd.*which) {
    Difference difference{name, value};
    const bool agreed = std::ranges::all_of(peers, [&](const RankDetails* peer) {
      if ((peer->*which).empty()) return true;
      const auto theirs = (peer->*which).find(difference.name);
      if (theirs == (peer->*which).end()) return false;
      if (difference.peers.empty()) difference.peers_value = theirs->second;
      difference.peers.Add(peer->rank);
      return theirs->second == difference.peers_value;
    });
    if (!agreed || difference.peers.empty() || value == difference.peers_value) continue;
    const bool own_number = difference.peers.size() == 1 &&
                            value == std::to_string(OwnRank(odd.rank)) &&
                            difference.peers_value == OwnRanks(difference.peers).ToString();
    if (!own_number) found.push_back(std::move(difference));
  }
  return found;
}

// A branch is mostly taken on a flag, and a float differs on every rank anyway.
void KeepLikeliest(std::vector<Difference>& differences) {
  constexpr size_t kMostShown = 5;
  std::ranges::stable_sort(differences, {}, [](const Difference& one) {
    const auto is_flag = [](const std::string& value) {
      return value == "True" || value == "False" || value == "None";
    };
    const bool fraction = !one.value.starts_with('\'') && one.value.find('.') != std::string::npos;
    return std::tuple(!is_flag(one.value) && !is_flag(one.peers_value), fraction,
                      std::ranges::count(one.name, '.'));
  });
  differences.resize(std::min(differences.size(), kMostShown));
}

// Under gloo its peers are in that backward, and cannot say how many they have run.
bool SkippedBackward(const Finding& finding, const RankDetails& odd,
                     const std::vector<const RankDetails*>& peers) {
  const auto skipped = [](const RankDetails& one) {
    return one.forward_passes - one.backward_passes;
  };
  const auto skipped_fewer = [&](const RankDetails* peer) {
    return peer->forward_passes > 0 && skipped(*peer) < skipped(odd);
  };
  return skipped(odd) > 0 && ((finding.branching && finding.branching->usual.in_backward) ||
                              std::ranges::any_of(peers, skipped_fewer));
}

void NameTrap(const Wording& wording, const RankDetails* odd,
              const std::vector<const RankDetails*>& peers) {
  constexpr size_t kMostNames = 4;
  const std::optional<Branching>& branching = wording.finding.branching;
  std::string& next_step = wording.words.next_step;
  if (odd != nullptr && !odd->without_gradient.empty()) {
    std::vector<std::string> names = odd->without_gradient;
    if (names.size() > kMostNames) {
      names.resize(kMostNames);
      names.back() = fmt::format("and {} more", odd->without_gradient.size() - kMostNames + 1);
    }
    wording.AddEvidence("DDP got no gradient on {} for {}, so it did not reduce them",
                        Label(odd->rank), Printable(Join(names, ", ")));
    next_step = "Use every parameter on every rank, or give DDP find_unused_parameters=True.";
  } else if (branching && branching->odd.in_checkpoint != branching->usual.in_checkpoint) {
    wording.AddEvidence(
        "{} is in torch.distributed.checkpoint, which is a collective",
        Label((branching->odd.in_checkpoint ? branching->odd : branching->usual).rank));
    next_step =
        "Save and load a distributed checkpoint on every rank, not under a test of the rank.";
  } else if (odd != nullptr && SkippedBackward(wording.finding, *odd, peers)) {
    wording.AddEvidence("DDP has seen {} forward passes on {}, and only {} backward",
                        odd->forward_passes, Label(odd->rank), odd->backward_passes);
    next_step =
        "Run backward after every forward. To skip a step, as on a NaN loss, let all ranks agree "
        "on it first.";
  }
}

}  // namespace

std::string Describe(const Branching& branching) {
  const auto place = [](const Branching::Side& side) {
    return side.called ? "in " + Printable(side.called->function)
                       : fmt::format("at line {}", side.line.line);
  };
  return fmt::format("{} is {}, {} {}", Label(branching.odd.rank), place(branching.odd),
                     Label(branching.usual.rank), place(branching.usual));
}

std::string Describe(const Difference& difference) {
  return Printable(fmt::format("{}: {} here, {} on {}", difference.name, difference.value,
                               difference.peers_value, Label(difference.peers)));
}

std::string SourceOf(const WordedFinding& finding, const Frame& frame) {
  const auto found = std::ranges::find(finding.source, frame, &SourceLine::frame);
  return found == finding.source.end() ? "" : Printable(found->text);
}

void AddDetails(const Wording& wording, bool with_variables) {
  WordedFinding& words = wording.words;
  const std::optional<Branching>& branching = wording.finding.branching;
  const Stack named = NamedLines(wording.facts, wording.finding);
  const Rank first = branching                 ? branching->odd.rank
                     : wording.accused.empty() ? -1
                                               : wording.accused.First();
  const RankDetails* odd = nullptr;
  std::vector<const RankDetails*> peers;
  for (const RankDetails& details : wording.facts.details) {
    for (const SourceLine& line : details.source) {
      if (std::ranges::count(named, line.frame) > 0 && SourceOf(words, line.frame).empty())
        words.source.push_back(line);
    }
    if (details.rank == first) odd = &details;
    if ((branching && details.rank == branching->usual.rank) ||
        ((words.waiting & wording.facts.WorldsOf(wording.accused)) - wording.accused)
            .Contains(details.rank))
      peers.push_back(&details);
  }
  if (branching && branching->in_library && branching->odd.deepest &&
      branching->odd.deepest != words.where)
    wording.AddEvidence("from there {} has come to {}", Label(first),
                        Describe(*branching->odd.deepest));
  const bool mismatch = wording.finding.kind == Kind::kMismatch;
  const std::string usual_advice = words.next_step;
  if (mismatch) NameTrap(wording, odd, peers);
  if (odd == nullptr) return;
  for (const Difference& one : Differences(*odd, peers, &RankDetails::settings))
    wording.AddEvidence("its set-up differs, in {}", Describe(one));
  words.differences = Differences(*odd, peers, &RankDetails::variables);
  KeepLikeliest(words.differences);
  if (mismatch && !with_variables && words.next_step == usual_advice &&
      words.state == JobState::kHung)
    words.next_step += " `hangscope diagnose --locals` shows which variables differ.";
}

}  // namespace hangscope
