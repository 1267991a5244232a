#include "rank_agent/agent/processes/parts.h"

#include <algorithm>
#include <set>

#include "rank_agent/agent/processes/process_table.h"

namespace hangscope {
namespace {

// Commands that a script runs come and go.
constexpr int64_t kLeastAgeNs = 2'000'000'000;
constexpr size_t kMostPlain = 16;
constexpr size_t kMostInAll = 256;

// `starts_ranks` makes a part even of a rank's helper, as of an engine that a trainer has started.
std::optional<Role> RoleOf(const Descendant& process, ProbeLink* probe, bool starts_ranks) {
  if (process.stat.name == "raylet") return Role::kRayNode;
  // Ray's dashboard is a driver too.
  if (const auto ray = probe == nullptr ? std::nullopt : probe->Noted(&ProbeNotes::ray);
      ray && (ray->role != Role::kDriver || !process.title.machinery))
    return ray->role;
  if (!process.python || process.wrapper || process.title.machinery ||
      (process.helper_of != 0 && !starts_ranks) || process.stat.AgeNs() < kLeastAgeNs)
    return std::nullopt;
  return Role::kProcess;
}

}  // namespace

void Name(const Descendants& processes, LocalRank& process) {
  ProcessInfo& info = process.info;
  const auto ray = process.probe ? process.probe->Noted(&ProbeNotes::ray) : std::nullopt;
  if (ray) info.ray = ray->identity;
  if (ray && ray->role != Role::kDriver) {
    info.name = info.title = ray->role == Role::kActor ? ray->actor_class : "worker";
  } else if (processes.contains(info.pid) && !info.Exited()) {
    info.title = NameForUsers(info.pid, processes);
    // The kernel's name would change with each task.
    if (processes.at(info.pid).title.chosen) info.name = info.title;
  }
}

void UpdateParts(const Descendants& processes, const std::map<Slot, LocalRank>& ranks,
                 const Probes& probes, int64_t now_ns, std::map<Slot, LocalRank>& parts) {
  std::set<pid_t> above_ranks;
  for (const auto& [slot, rank] : ranks) {
    if (!rank.info.Exited() && processes.contains(rank.info.pid))
      std::ranges::copy(AncestorsOf(rank.info.pid, processes),
                        std::inserter(above_ranks, above_ranks.end()));
  }
  std::map<Slot, pid_t> by_age;
  for (const auto& [pid, process] : processes) by_age[process.slot] = pid;
  std::map<Slot, LocalRank> earlier = std::exchange(parts, {});
  size_t plain = 0;
  for (const auto& [slot, pid] : by_age) {
    if (ranks.contains(slot) || parts.size() == kMostInAll) continue;
    const auto probe = probes.contains(pid) ? probes.at(pid) : nullptr;
    const auto role = RoleOf(processes.at(pid), probe.get(), above_ranks.contains(pid));
    if (!role || (role == Role::kProcess && !above_ranks.contains(pid) && ++plain > kMostPlain))
      continue;
    LocalRank& part = parts[slot] = earlier[slot];
    const int64_t since_ns = part.info.memberships.empty() ? now_ns - processes.at(pid).stat.AgeNs()
                                                           : part.InForce().since_ns;
    part.info = BasicInfo(pid, processes.at(pid));
    part.info.memberships = {{.since_ns = since_ns}};
    part.info.role = *role;
    part.info.idle = true;
    part.probe = probe;
    part.info.pausing = probe && probe->Pausing();
    Name(processes, part);
  }
}

}  // namespace hangscope
