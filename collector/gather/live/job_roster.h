// The collector's copy of the broker's roster, with its processes placed in worlds. Bare ranks are
// the main world's.
#pragma once

#include <optional>

#include "broker/client/collector_session.h"
#include "collector/gather/live/placement.h"
#include "collector/monitor/pulse.h"

namespace hangscope {

class JobRoster {
 public:
  // Whom to ask for some ranks, and why the rest cannot be asked.
  struct Plan {
    std::vector<Share> shares;
    std::vector<Unanswered> unreachable;
  };

  JobRoster() = default;
  JobRoster(const JobRoster&) = delete;

  void Apply(const RosterPage& page);
  uint64_t Version() const { return version_; }

  const std::string& Job() const { return job_; }
  int64_t MalformedMessages() const { return malformed_messages_; }
  const KnownAgents& Agents() const { return agents_; }
  const std::vector<PlacedWorld>& Worlds() const { return worlds_; }
  Rank WorldSize() const { return Main().world.size; }
  bool HasEveryRank() const { return WorldSize() > 0 && std::ssize(Main().holders) == WorldSize(); }

  // With `exited_too`, ranks that have exited are asked for, if their agent is heard. Throws Error
  // if `ranks` names one that the job does not have.
  Plan PlanFor(const std::optional<RankSet>& ranks, bool exited_too = false) const;
  // Every agent that is heard, with all the ranks of all worlds that it has, numbered in that
  // order.
  std::vector<Share> SharesOfAll() const;
  RankDirectory Directory(const std::optional<RankSet>& ranks = {}) const;
  RankDirectory DirectoryOf(const PlacedWorld& world, const std::optional<RankSet>& ranks) const;
  // With one entry for ranks that are alike.
  RankDirectory CompactDirectory() const;
  std::vector<StackGroup> Tracebacks() const;
  Pulse TakePulse() const;

 private:
  const PlacedWorld& Main() const;
  PlacedRank Place(const Holder& holder) const;
  std::optional<Reason> WhyUnreachable(const Holder& holder, bool exited_too) const;

  std::string job_;
  uint64_t version_ = 0;
  int64_t broker_ns_ = 0;
  int64_t malformed_messages_ = 0;
  KnownAgents agents_;
  std::vector<PlacedWorld> worlds_;
};

// Follows the roster's changes, at least once a second. Throws Error as CollectorSession does.
class PulseFeed {
 public:
  PulseFeed(const Address& broker, Duration patience) : session_(broker, patience) {}

  // Nothing if `wake` comes, or one of `wake_on` is readable, first.
  std::optional<Pulse> Next(Instant wake, std::span<const int> wake_on);

 private:
  CollectorSession session_;
  JobRoster roster_;
  Pulse last_;
};

}  // namespace hangscope
