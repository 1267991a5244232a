#include "collector/analysis/sources/call_sites.h"

#include <map>
#include <set>

#include "schemas/summary/frames.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

// Hosts may keep the code under different paths, so files are left out.
using Site = std::vector<std::pair<std::string, int32_t>>;

struct SiteHistory {
  std::map<int64_t, std::pair<const Site*, Frame>> by_sequence;
  std::set<const Site*> sites;
};

SiteHistory SiteHistoryOf(const RankCollectives& records, const ProcessGroup& group,
                          std::set<Site>& all_sites) {
  SiteHistory history;
  std::map<int32_t, Stack> user_frames;
  for (const CollectiveRecord& record : records.records) {
    if (record.site == kNoSite || records.calls[record.call].p2p ||
        !SameGroup(records.groups[record.group], group))
      continue;
    const auto [entry, added] = user_frames.try_emplace(record.site);
    if (added) entry->second = UserFrames(records.sites[record.site]);
    if (entry->second.empty()) continue;
    Site site;
    for (const Frame& frame : entry->second) site.emplace_back(frame.function, frame.line);
    const Site* shared = &*all_sites.insert(std::move(site)).first;
    history.by_sequence.try_emplace(record.sequence, shared, entry->second.front());
    history.sites.insert(shared);
  }
  return history;
}

}  // namespace

const Stack* CallStack(const Facts& facts, Rank rank, const ProcessGroup& group, int64_t sequence,
                       bool p2p) {
  if (!facts.call_sites.contains(rank)) return nullptr;
  const RankCollectives* records = facts.call_sites.at(rank);
  for (const CollectiveRecord& record : records->records) {
    if (record.sequence == sequence && record.site != kNoSite &&
        records->calls[record.call].p2p == p2p && SameGroup(records->groups[record.group], group))
      return &records->sites[record.site];
  }
  return nullptr;
}

std::optional<Frame> CallSite(const Facts& facts, Rank rank, const ProcessGroup& group,
                              int64_t sequence, bool p2p) {
  const Stack* stack = CallStack(facts, rank, group, sequence, p2p);
  return stack == nullptr ? std::nullopt : InnermostUserFrame(*stack);
}

std::optional<Divergence> FindDivergence(const Facts& facts, const ProcessGroup& group,
                                         int64_t sequence, Rank culprit, Rank peer) {
  if (!facts.call_sites.contains(culprit) || !facts.call_sites.contains(peer)) return std::nullopt;
  const RankCollectives* culprits_records = facts.call_sites.at(culprit);
  const RankCollectives* peers_records = facts.call_sites.at(peer);
  std::set<Site> all_sites;
  const SiteHistory culprits = SiteHistoryOf(*culprits_records, group, all_sites);
  const SiteHistory peers = SiteHistoryOf(*peers_records, group, all_sites);

  // Ranks that are out of step can meet at one line by chance, so only a long run counts as in
  // step.
  const size_t run_needed = std::max<size_t>(peers.sites.size(), 2);
  std::optional<Divergence> earliest;
  size_t run = 0;
  for (auto it = std::make_reverse_iterator(peers.by_sequence.lower_bound(sequence));
       it != peers.by_sequence.rend(); ++it) {
    const auto ours = culprits.by_sequence.find(it->first);
    if (ours == culprits.by_sequence.end()) continue;
    const auto& [our_site, our_frame] = ours->second;
    const auto& [their_site, their_frame] = it->second;
    // Lines that only one rank ever uses, such as a root's side of a broadcast, belong together.
    if (our_site != their_site &&
        (peers.sites.contains(our_site) || culprits.sites.contains(their_site))) {
      earliest = Divergence{group, it->first, our_frame, their_frame};
      run = 0;
    } else if (++run == run_needed) {
      return earliest;
    }
  }
  return culprits_records->wrapped || peers_records->wrapped ? std::nullopt : earliest;
}

}  // namespace hangscope
