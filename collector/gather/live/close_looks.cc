#include "collector/gather/live/close_looks.h"

#include <algorithm>
#include <functional>

#include "collector/gather/live/panel.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

constexpr size_t kMostFindings = 4;
// Ranks on one line may each wait for something else.
constexpr size_t kMostOfAFinding = 4;
constexpr size_t kMostVoters = 64;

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
  return making_groups.empty() ? making_groups
                               : making_groups | Spread(facts.WorldsOf(making_groups), kMostVoters);
}

// Where processes serve each other, one may be stuck although no collective waits for it.
RankSet MayServeOrAsk(const Facts& facts, double least_seconds) {
  constexpr size_t kMost = 64;
  RankSet awaited;
  for (const Wait& wait : facts.waits.all) {
    if (wait.type == Wait::kRequest) awaited |= wait.missing;
  }
  const auto free = [&](const RankSet& among) {
    return facts.Where(among - facts.moving, [&](const RankFacts& its) {
      return its.stack != nullptr && its.still_seconds >= least_seconds &&
             !facts.waits.of_rank.Any(facts.NumberOf(its));
    });
  };
  const RankSet parts = facts.Where(facts.everyone - facts.all_ranks, [](const RankFacts& its) {
    return its.stack != nullptr && (!JoinsProcesses(*its.stack) || RunsCommand(*its.stack));
  });
  if (!facts.compared || (parts.empty() && !facts.HasSeveralWorlds()))
    return free(awaited).FirstFew(kMost);
  return free(awaited).FirstFew(kMost) | free(parts).FirstFew(kMost) |
         Spread(free(facts.all_ranks), kMost);
}

// A large job takes long to judge, and a plain close-up bears only on the words.
bool BearsOnWaits(const RankCloseUp& close_up) {
  const auto leads_on = [](const StackGroup& thread) {
    return !thread.helper.empty() ||
           (!thread.states.empty() && thread.states[0].target.kind != Resource::kNone);
  };
  return !close_up.links.empty() || !close_up.groups_begun.empty() ||
         std::ranges::any_of(close_up.groups, leads_on) ||
         std::ranges::any_of(close_up.others, leads_on);
}

// Ranks that wait at a further remove only show what is usual, so few of them are read.
RankSet DevicesToRead(const Facts& facts, const Finding& finding) {
  RankSet near = finding.Implicated() | finding.waiting.FirstFew(kMostInFull);
  for (const size_t index : finding.waits)
    near |= facts.waits.all[index].waiters | facts.waits.all[index].finished;
  return near & (finding.Implicated() | finding.waiting);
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

bool FetchCloseUps(LiveJob& job, const Verdict& verdict, double least_seconds, Snapshot& snapshot) {
  const Facts& facts = *verdict.facts;
  RankSet wanted = MayServeOrAsk(facts, least_seconds);
  const bool of_requests = !wanted.empty();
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
  const bool bears =
      std::ranges::any_of(more, BearsOnWaits) ||
      (!more.empty() && (snapshot.slow_limit_seconds || of_requests || !facts.close_ups.empty()));
  std::ranges::move(more, std::back_inserter(snapshot.close_ups));
  return bears;
}

bool FetchHolders(LiveJob& job, const Verdict& verdict, double least_seconds, Snapshot& snapshot) {
  constexpr size_t kMostResources = 192;
  constexpr size_t kMostBytes = 48 << 10;
  std::vector<Resource> resources = snapshot.holdings.asked;
  size_t bytes = 0;
  for (const Resource& resource : resources) bytes += resource.name.size();
  const auto add = [&](const Awaited& awaited) {
    const Resource& resource = awaited.resource;
    const bool lasted = std::ranges::any_of(awaited.waiters.ToVector(), [&](Rank rank) {
      return (*verdict.facts)[rank].still_seconds >= least_seconds;
    });
    const bool findable =
        (!resource.name.empty() || resource.inode != 0) && resource.kind != Resource::kRayResults;
    if (!lasted || !findable ||
        std::ranges::any_of(resources, std::bind_front(&Resource::Is, resource)))
      return;
    bytes += resource.name.size();
    if (resources.size() < kMostResources && bytes < kMostBytes) resources.push_back(resource);
  };
  std::ranges::for_each(verdict.facts->awaited, add);
  std::ranges::for_each(verdict.facts->channels, add);
  if (resources.size() == snapshot.holdings.asked.size()) return false;
  snapshot.holdings = job.Holders(std::move(resources));
  return true;
}

bool FetchKnocks(LiveJob& job, const Verdict& verdict, Snapshot& snapshot) {
  if (std::ranges::count(verdict.findings, Kind::kSilent, &Finding::kind) == 0) return false;
  const Facts& facts = *verdict.facts;
  const RankSet unheard = facts.unheard - facts.unreported;
  const std::vector<Rank> heard = (facts.all_ranks - facts.unheard - facts.exited).ToVector();
  if (unheard.empty() || heard.empty()) return false;
  // From more than one host, since the link of the one that knocks may be what is down.
  snapshot.knocks = job.Knock(unheard.First(),
                              RankSet::Of({heard.front(), heard[heard.size() / 2], heard.back()}));
  return true;
}

bool FetchCallSites(LiveJob& job, const Verdict& verdict, Snapshot& snapshot) {
  RankSet wanted;
  for (const Finding& finding : verdict.findings) {
    if (finding.kind == Kind::kMismatch) wanted |= finding.to_compare;
  }
  wanted = wanted.FirstFew(2 * kMostCulpritsAsked);
  std::vector<RankCollectives>& fetched = snapshot.with_call_sites;
  for (const RankCollectives& records : fetched) wanted = wanted - RankSet{records.rank};
  if (wanted.empty()) return false;
  std::ranges::move(job.Collectives({.call_sites = true}, wanted).answers,
                    std::back_inserter(fetched));
  return true;
}

bool FetchDevicesAndCounts(LiveJob& job, const Verdict& verdict, bool every_device,
                           Snapshot& snapshot) {
  constexpr double kLeastWaitSeconds = 2;
  const Facts& facts = *verdict.facts;
  RankSet with_devices;
  RankSet blocked =
      verdict.findings.empty() && verdict.quiet == Verdict::kStandstill ? facts.on_gpu : RankSet();
  for (const Finding& finding : verdict.findings) {
    if (finding.waits.empty()) continue;
    const Wait& wait = facts.waits.all[finding.waits.front()];
    const bool on_device = facts.UsesGpus() && wait.seconds >= kLeastWaitSeconds &&
                           (finding.kind == Kind::kStalled ||
                            Overlap(finding.Implicated(), facts.on_gpu | facts.spinning));
    if (on_device) with_devices |= DevicesToRead(facts, finding);
    if (wait.awaited != nullptr) continue;
    if (wait.Unrecorded() || (on_device && finding.kind == Kind::kStalled)) blocked |= wait.waiters;
  }
  if (every_device) with_devices = facts.all_ranks;
  if (blocked.empty() && with_devices.empty()) return false;

  auto counted = blocked.empty() ? std::vector<CountedGroup>() : job.CountLaunches(blocked.First());
  if (!with_devices.empty()) snapshot.devices = job.Devices(with_devices);
  snapshot.counted_groups = std::move(counted);
  return !snapshot.devices.empty() || !snapshot.counted_groups.empty();
}

RankSet WhoseDevicesToShow(const Verdict& verdict) {
  RankSet ranks;
  for (const Finding& finding : verdict.findings)
    ranks |= finding.WhoseDevicesMatter() & DevicesToRead(*verdict.facts, finding);
  return ranks;
}

RankSet NearestToTheCause(const Verdict& verdict) {
  RankSet nearest = verdict.Implicated().FirstFew(kMostInFull);
  for (const Finding& finding : verdict.findings) {
    if (!finding.chain.empty())
      nearest |= finding.chain.front().ranks.FirstFew(kMostInFull - nearest.size());
  }
  return nearest;
}

RankSet WorthAProfile(const Verdict& verdict) {
  RankSet wanted;
  for (const Finding& finding : verdict.findings) {
    if (wanted.size() < 2 * kMostCulpritsAsked)
      wanted |= finding.to_compare | finding.Implicated().FirstFew(2) | finding.waiting.FirstFew(3);
  }
  return wanted;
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
    if (const auto* failure = std::get_if<FailureDetail>(&finding.detail))
      ranks |= RankSet{failure->first} & finding.Implicated();
    if (IsBlameless(finding.kind) && finding.where) ranks |= verdict.facts->all_ranks.FirstFew(1);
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
