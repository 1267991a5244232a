// The collector's copy of the broker's roster, with its processes placed in worlds and numbered.
#pragma once

#include <functional>
#include <optional>

#include "broker/client/collector_session.h"
#include "collector/gather/live/placement.h"
#include "collector/monitor/pulse.h"

namespace hangscope {

// Which processes are numbered, and so can be asked.
struct Scope {
  std::string world = kMainWorld;  // whose ranks are the first numbers
  bool others = false;             // the rest of the job follows
};

inline const Scope kWholeJob{.others = true};

// For a request that shows the whole job unless it is narrowed.
inline Scope ScopeOf(const std::string& world, const std::optional<RankSet>& ranks) {
  return {world.empty() ? kMainWorld : world, world.empty() && !ranks};
}

class JobRoster {
 public:
  // Whom to ask for some ranks, and why the rest cannot be asked.
  struct Plan {
    std::vector<Share> shares;
    std::vector<Unanswered> unreachable;
  };

  explicit JobRoster(Scope scope = {}) : scope_(std::move(scope)) {}
  JobRoster(const JobRoster&) = delete;

  void Apply(const RosterPage& page);
  uint64_t Version() const { return version_; }

  const std::string& Job() const { return job_; }
  int64_t MalformedMessages() const { return malformed_messages_; }
  const std::vector<PlacedWorld>& Placed() const { return worlds_; }
  const Scope& Chosen() const { return scope_; }
  // Empty while the job has no rank, or none of the chosen world.
  const Worlds& Numbering() const { return numbering_; }
  // Throws Error if the scope names a world that the job does not have.
  void RequireChosenWorld() const;
  // While it is held, processes keep their numbers, and new ones get none.
  void HoldNumbering(bool held);
  Rank WorldSize() const { return RankCount(numbering_); }
  bool HasEveryRank() const;
  void ForEachHolder(const std::function<void(Rank, const Holder&)>& visit) const;
  // Null if no process has that number.
  const Holder* HolderOf(Rank number) const;

  // With `exited_too`, ranks that have exited are asked for, if their agent is heard. Throws Error
  // if `ranks` names one that the job does not have.
  Plan PlanFor(const std::optional<RankSet>& ranks, bool exited_too = false) const;
  // Every agent that is heard, with all the ranks of all worlds that it has, numbered in the order
  // of Placed().
  std::vector<Share> SharesOfAll() const;
  RankDirectory Directory(const std::optional<RankSet>& ranks = {}) const;
  RankDirectory DirectoryOf(const PlacedWorld& world, const std::optional<RankSet>& ranks) const;
  // With one entry for ranks that are alike.
  RankDirectory CompactDirectory() const;
  std::vector<StackGroup> Tracebacks() const;
  Pulse TakePulse() const;

 private:
  void Number();
  PlacedRank Place(const Holder& holder) const;
  std::optional<Reason> WhyUnreachable(const Holder& holder, bool exited_too) const;

  const Scope scope_;
  std::string job_;
  uint64_t version_ = 0;
  int64_t broker_ns_ = 0;
  int64_t malformed_messages_ = 0;
  KnownAgents agents_;
  std::vector<PlacedWorld> worlds_;
  Worlds numbering_;
  std::vector<std::span<const Holder>> holders_;  // of each of those
  bool held_ = false;
};

// Follows the roster's changes, at least once a second. Throws Error as CollectorSession does.
class PulseFeed {
 public:
  PulseFeed(const Address& broker, Duration patience) : session_(broker, patience) {}

  // Nothing if `wake` comes, or one of `wake_on` is readable, first.
  std::optional<Pulse> Next(Instant wake, std::span<const int> wake_on);

 private:
  CollectorSession session_;
  JobRoster roster_{kWholeJob};
  Pulse last_;
};

}  // namespace hangscope
