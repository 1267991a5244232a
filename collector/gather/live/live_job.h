// Asks a running job, and merges what arrives. Every call throws Error if the broker fails it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "broker/client/collector_session.h"
#include "schemas/payloads/collectives.h"
#include "schemas/payloads/devices.h"
#include "schemas/payloads/handlers.h"
#include "schemas/payloads/profile.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

template <typename T>
struct Gathered {
  T answers;
  std::vector<Unanswered> unanswered;
};

struct RoundTrip {
  RankSet ranks;
  std::string host;
  Duration time;
};

class LiveJob {
 public:
  // A request goes to `only`, else to `ranks`, else to all, and waits for at most `timeout`.
  LiveJob(const Address& broker, std::optional<RankSet> ranks, Duration timeout);

  const Address& Broker() const { return session_.Broker(); }
  bool IsWhole() const { return !ranks_; }
  void SetTimeout(Duration timeout) { timeout_ = timeout; }
  RosterPage Roster() { return session_.Roster(ranks_); }
  RosterPage RosterOf(const RankSet& ranks) { return session_.Roster(ranks); }
  Gathered<StacksAnswer> Stacks(const StacksQuery& query, const std::optional<RankSet>& only = {});
  Gathered<std::vector<RankCollectives>> Collectives(CollectivesQuery query,
                                                     const std::optional<RankSet>& only = {});
  // One entry a host. Agents that do not answer are left out.
  std::vector<HostDevices> Devices(const std::optional<RankSet>& only = {});
  Gathered<std::vector<RoundTrip>> Ping();
  // Equal answers are merged, the rarest first. Only one rank answers for kStoreHandler.
  Gathered<std::vector<HandlerAnswer>> CallHandler(const HandlerQuery& query);
  // Of the ranks that answer within a moment.
  std::vector<ListedHandler> Handlers();
  // For a command that has no answer.
  std::vector<Unanswered> Command(std::string_view name);

  // Has the window start as soon as every rank can be ready for it.
  ProfileQuery PlanProfile(ProfileQuery query) const;
  // Hands each rank's profile on as it arrives. `on_progress` gets how much of the window is over.
  std::vector<Unanswered> Profile(const ProfileQuery& query,
                                  const std::function<void(const RankProfile&)>& on_rank,
                                  const std::function<void(double)>& on_progress,
                                  const std::optional<RankSet>& only = {});

 private:
  CollectorSession session_;
  const std::optional<RankSet> ranks_;
  Duration timeout_;
};

}  // namespace hangscope
