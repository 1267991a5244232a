#include "rank_agent/inspect/proc/rank_finder.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

namespace hangscope {
namespace {

// mp.spawn starts its ranks in order, and tells them their numbers where we cannot see. So those
// that have stated theirs give away the rest, provided that everything fits.
void PresumeRanks(const std::vector<Descendant*>& siblings) {
  const Rank count = static_cast<Rank>(siblings.size());
  std::optional<Membership> first;
  for (Rank place = 0; place < count; ++place) {
    if (!siblings[place]->stated) {
      if (!siblings[place]->by_torch_spawn) return;
      continue;
    }
    Membership its = *siblings[place]->stated;
    its.rank -= place;
    if (its.rank < 0 || its.rank % count != 0 || its.size % count != 0 ||
        first.value_or(its) != its)
      return;
    first = its;
  }
  for (Rank place = 0; first && place < count; ++place) {
    if (siblings[place]->presumed) continue;
    siblings[place]->presumed = {first->rank + place, first->size, first->store, first->host};
    if (!siblings[place]->stated) siblings[place]->helper_of = 0;
  }
}

void PresumeRanks(Descendants& processes) {
  std::map<pid_t, std::vector<Descendant*>> by_parent;
  for (auto& [pid, process] : processes) {
    if (process.spawned && process.python && (process.stated || process.by_torch_spawn != false))
      by_parent[process.stat.parent].push_back(&process);
  }
  for (auto& [parent, siblings] : by_parent) {
    // A rank's own children are its workers, until they say otherwise.
    if (processes.contains(parent) && processes.at(parent).stated) continue;
    std::ranges::stable_sort(siblings, {}, [](auto* one) { return one->stat.start_ticks; });
    PresumeRanks(siblings);
  }
}

struct Launchers {
  // They started a rank other than the one that they inherited, or one that has since joined.
  std::set<pid_t> all;
  // Their own rank variable is an outer launcher's, and means nothing for their other children.
  std::set<pid_t> overruled;
};

Launchers FindLaunchers(const Descendants& processes) {
  Launchers launchers;
  for (const auto& [pid, process] : processes) {
    for (const pid_t above : AncestorsOf(pid, processes)) {
      const auto& ours = process.inherited;
      const auto& theirs = processes.at(above).inherited;
      const bool overruled =
          process.stated || (ours && theirs && ours->variable != theirs->variable);
      if (overruled) launchers.overruled.insert(above);
      if (overruled || (ours && theirs && ours->rank != theirs->rank)) launchers.all.insert(above);
    }
  }
  return launchers;
}

}  // namespace

std::vector<pid_t> FindRanks(Descendants& processes) {
  PresumeRanks(processes);
  const Launchers launchers = FindLaunchers(processes);
  for (auto& [pid, process] : processes) {
    if (launchers.all.contains(process.helper_of)) process.helper_of = 0;
    for (const pid_t above : AncestorsOf(pid, processes)) {
      process.bystander |= !process.stated && launchers.overruled.contains(above) &&
                           process.inherited == processes.at(above).inherited;
    }
  }
  const auto could_be_rank = [&](pid_t pid) {
    const Descendant& process = processes.at(pid);
    return process.stated || process.presumed ||
           (process.inherited && !process.wrapper && !process.bystander && process.helper_of == 0 &&
            !launchers.all.contains(pid));
  };

  std::vector<pid_t> ranks;
  std::set<Rank> claimed_by_python;
  for (auto& [pid, process] : processes) {
    const std::vector<pid_t> ancestors = AncestorsOf(pid, processes);
    const auto owner = std::ranges::find_if(ancestors, could_be_rank);
    const bool own_claim = process.stated || process.presumed;
    // One that shares its owner's world is no helper, as when the first rank starts the others.
    if (owner != ancestors.end() &&
        !(own_claim && MembershipOf(processes.at(*owner)).size == MembershipOf(process).size)) {
      process.helper_of =
          processes.at(*owner).helper_of != 0 ? processes.at(*owner).helper_of : *owner;
    } else if (own_claim) {
      process.helper_of = 0;
    }
    if (!could_be_rank(pid)) continue;
    ranks.push_back(pid);
    if (process.python) claimed_by_python.insert(MembershipOf(process).rank);
  }
  // Of the programs that one script starts, the trainer is the one in Python.
  std::erase_if(ranks, [&](pid_t pid) {
    Descendant& process = processes.at(pid);
    const bool beside = !process.python && !process.stated &&
                        claimed_by_python.contains(MembershipOf(process).rank);
    process.bystander |= beside;
    return beside;
  });
  return ranks;
}

std::optional<Membership> InheritedMembership(const Descendant& process) {
  if (!process.inherited) return std::nullopt;
  return Membership{process.inherited->rank, process.inherited->world_size, process.master_port,
                    process.master_addr};
}

Membership MembershipOf(const Descendant& process) {
  if (process.stated) return *process.stated;
  return process.presumed ? *process.presumed : InheritedMembership(process).value();
}

bool HasProcessGroup(pid_t pid) {
  return std::ranges::any_of(ListThreads(pid), [&](pid_t thread) {
    const std::string name = ReadEntry(pid, thread, "comm");
    return name.starts_with("pt_gloo") || name.starts_with("pt_nccl") ||
           name.starts_with("gloo_tcp");
  });
}

}  // namespace hangscope
