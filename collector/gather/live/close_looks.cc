#include "collector/gather/live/close_looks.h"

#include <algorithm>

namespace hangscope {
namespace {

constexpr size_t kMostFindings = 4;
// Ranks on one line may each wait for something else.
constexpr size_t kMostOfAFinding = 4;
constexpr size_t kMostVoters = 64;

RankSet Spread(const RankSet& ranks, size_t count) {
  if (ranks.size() <= count) return ranks;
  const std::vector<Rank> all = ranks.ToVector();
  RankSet chosen;
  for (size_t i = 0; i < count; ++i) chosen.Add(all[i * (all.size() - 1) / (count - 1)]);
  return chosen;
}

RankSet WorthACloseUp(const Facts& facts, const Finding& finding) {
  const bool in_own_code = finding.kind == Kind::kAbsent || finding.kind == Kind::kBusy ||
                           finding.kind == Kind::kNeverJoined;
  if (const auto* held = std::get_if<ResourceDetail>(&finding.detail))
    return held->awaited->holders.FirstFew(kMostOfAFinding);
  if (in_own_code) return finding.Implicated().FirstFew(kMostOfAFinding);
  RankSet making_groups;
  for (const size_t index : finding.waits) {
    const Setup* setup = facts.waits.all[index].setup;
    if (setup != nullptr && setup->call == Setup::kNewGroup && making_groups.size() < kMostVoters)
      making_groups |= Spread(setup->needs, kMostVoters);
  }
  return making_groups.empty() ? making_groups : making_groups | Spread(facts.world, kMostVoters);
}

// A large job takes long to judge, and a plain close-up bears only on the words.
bool BearsOnWaits(const RankCloseUp& close_up) {
  const auto leads_on = [](const StackGroup& thread) {
    return !thread.helper.empty() || (!thread.states.empty() && thread.states[0].target.port != 0);
  };
  return !close_up.links.empty() || !close_up.groups_begun.empty() ||
         std::ranges::any_of(close_up.groups, leads_on) ||
         std::ranges::any_of(close_up.others, leads_on);
}

// So that no more of them is kept than a verdict can show.
void DropCommonVariables(std::vector<RankDetails>& all) {
  if (all.empty()) return;
  for (const auto& [name, value] : NamedValues(all.front().variables)) {
    const auto has_it = [&, &name = name, &value = value](const RankDetails& one) {
      return one.variables.contains(name) && one.variables.at(name) == value;
    };
    if (!std::ranges::all_of(all, has_it)) continue;
    for (RankDetails& one : all) one.variables.erase(name);
  }
}

}  // namespace

bool AddCloseUps(LiveJob& job, const Verdict& verdict, double least_seconds, Snapshot& snapshot) {
  const Facts& facts = *verdict.facts;
  RankSet wanted;
  for (size_t i = 0; i < verdict.findings.size() && i < kMostFindings; ++i) {
    const Finding& finding = verdict.findings[i];
    if (finding.seconds >= least_seconds) wanted |= WorthACloseUp(facts, finding);
  }
  wanted = wanted - facts.exited - facts.unheard;
  for (const RankCloseUp& close_up : snapshot.close_ups) {
    for (const StackGroup& main : close_up.groups) wanted = wanted - main.ranks;
  }
  if (wanted.empty()) return false;
  std::vector<RankCloseUp> more = job.CloseUps(wanted);
  // Only the watchdog, which has such a limit, asks whether anything can wake a rank.
  const bool bears = std::ranges::any_of(more, BearsOnWaits) ||
                     (!more.empty() && (snapshot.slow_limit_seconds || !facts.close_ups.empty()));
  std::ranges::move(more, std::back_inserter(snapshot.close_ups));
  return bears;
}

bool AddHolders(LiveJob& job, const Verdict& verdict, double least_seconds, Snapshot& snapshot) {
  constexpr size_t kMostResources = 64;
  constexpr size_t kMostBytes = 48 << 10;
  std::vector<Resource> resources = snapshot.holdings.asked;
  size_t bytes = 0;
  for (const Resource& resource : resources) bytes += resource.name.size();
  for (const Awaited& awaited : verdict.facts->awaited) {
    const Resource& resource = awaited.resource;
    const bool lasted = std::ranges::any_of(awaited.waiters.ToVector(), [&](Rank rank) {
      return (*verdict.facts)[rank].still_seconds >= least_seconds;
    });
    const bool known = std::ranges::any_of(resources, [&](const Resource& one) {
      return one.kind == resource.kind && one.name == resource.name && one.port == resource.port;
    });
    if (!lasted || known || resource.name.empty()) continue;
    bytes += resource.name.size();
    if (resources.size() < kMostResources && bytes < kMostBytes) resources.push_back(resource);
  }
  if (resources.size() == snapshot.holdings.asked.size()) return false;
  snapshot.holdings = job.Holders(std::move(resources));
  return true;
}

std::vector<RankDetails> FetchDetails(LiveJob& job, const Verdict& verdict, bool variables) {
  constexpr size_t kPeers = 3;
  DetailsQuery query;
  RankSet ranks;
  for (size_t i = 0; i < verdict.findings.size() && i < kMostFindings; ++i) {
    const Finding& finding = verdict.findings[i];
    std::ranges::copy(NamedLines(*verdict.facts, finding), std::back_inserter(query.lines));
    ranks |=
        finding.Implicated().FirstFew(1) | Spread(finding.waiting - finding.Implicated(), kPeers);
    const auto& branching = finding.branching;
    if (branching) ranks |= RankSet::Of({branching->odd.rank, branching->usual.rank});
    // On GPUs the hosts run on, and may all come to stand on one line.
    if (variables && !query.variables_of)
      query.variables_of = branching ? branching->odd.line : finding.where;
    query.reducers |=
        finding.kind == Kind::kMismatch && finding.state == JobState::kHung && !finding.doubt;
  }
  ranks = ranks - verdict.facts->unheard;
  if (ranks.empty()) return {};
  std::vector<RankDetails> details = job.Details(query, ranks);
  DropCommonVariables(details);
  return details;
}

}  // namespace hangscope
