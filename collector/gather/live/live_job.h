// Asks a running job, and merges what arrives. Every call throws Error if the broker fails it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "collector/gather/live/job_roster.h"
#include "collector/gather/live/look_gatherer.h"
#include "schemas/payloads/close_up.h"
#include "schemas/payloads/devices.h"
#include "schemas/payloads/handlers.h"
#include "schemas/payloads/knock.h"
#include "schemas/payloads/look.h"
#include "schemas/payloads/profile.h"
#include "schemas/payloads/ras.h"
#include "schemas/payloads/stacks.h"
#include "schemas/payloads/steps.h"

namespace hangscope {

struct RoundTrip {
  RankSet ranks;
  std::string host;
  Duration time;
};

class LiveJob {
 public:
  // A request goes to `only`, else to `ranks`, else to all of the scope, and waits for at most
  // `timeout`.
  LiveJob(const Address& broker, std::optional<RankSet> ranks, Duration timeout, Scope scope = {});

  const Address& Broker() const { return session_.Broker(); }
  bool IsWhole() const { return !ranks_; }
  Duration Timeout() const { return timeout_; }
  void SetTimeout(Duration timeout) { timeout_ = timeout; }
  const std::optional<RankSet>& Ranks() const { return ranks_; }
  // As it is now. Only with `clocks` does it have the latest of every clock and time of hearing.
  const JobRoster& Roster(bool clocks = false);
  // Numbers the job as it is now. Answers go by those numbers until this is called again.
  const Worlds& Renumber();
  const Worlds& Numbering() const { return roster_.Numbering(); }
  RankDirectory Directory(const std::optional<RankSet>& only = {}) {
    return Roster().Directory(only ? only : ranks_);
  }
  // `fingerprint` is that of the caller's last summary. The pieces and communicators stay here.
  GatheredLook Look(const LookQuery& query, uint64_t fingerprint);
  // Of the agents that answer within a moment. Ranks are numbered as by SharesOfAll, in
  // the roster that was last fetched.
  std::vector<OtherProcesses> Others();
  Gathered<StacksAnswer> Stacks(const StacksQuery& query);
  Gathered<std::vector<RankCollectives>> Collectives(const CollectivesQuery& query,
                                                     const std::optional<RankSet>& only = {});
  // These four wait for only a moment, and leave out ranks that do not answer.
  std::vector<StepHistory> Histories(const RankSet& ranks);
  std::vector<RankCloseUp> CloseUps(const RankSet& ranks);
  Holdings Holders(std::vector<Resource> resources);
  std::vector<RankDetails> Details(const DetailsQuery& query, const RankSet& ranks);
  // One entry a host. Agents that do not answer are left out.
  std::vector<HostDevices> Devices(const std::optional<RankSet>& only = {});
  // Through that rank's host. Leaves out a communicator with a member that is no rank of ours.
  std::vector<CountedGroup> CountLaunches(Rank through);
  // Has the agents of `by` knock at the host of `rank`.
  std::vector<KnockAnswer> Knock(Rank rank, const RankSet& by);
  Gathered<std::vector<RoundTrip>> Ping();
  // Equal answers are merged, the rarest first. Only one rank answers for kStoreHandler.
  Gathered<std::vector<HandlerAnswer>> CallHandler(const HandlerQuery& query);
  // Of the ranks that answer within a moment.
  std::vector<ListedHandler> Handlers();
  // Lets ranks that have announced a failure go on with their exit.
  void Release();
  // Ends the whole job, or `only` those where a launcher has other work too.
  std::vector<Unanswered> Terminate(const RankSet& only);

  // Has the window start as soon as every rank can be ready for it.
  ProfileQuery PlanProfile(ProfileQuery query);
  // Hands each rank's profile on as it arrives. `on_progress` gets how much of the window is over.
  std::vector<Unanswered> Profile(const ProfileQuery& query,
                                  const std::function<void(const RankProfile&)>& on_rank,
                                  const std::function<void(double)>& on_progress,
                                  const std::optional<RankSet>& only = {});

 private:
  // Empty unless all ranks are asked.
  RankSet AskedWorld() const { return RankSet::FirstN(IsWhole() ? roster_.WorldSize() : 0); }
  // Fills in the question's shares.
  std::vector<Unanswered> Ask(CollectorSession::Question question,
                              const std::optional<RankSet>& only = {}, bool exited_too = false);
  JobRoster::Plan PlanFor(const std::optional<RankSet>& only, bool exited_too);
  std::vector<Unanswered> Ask(CollectorSession::Question question, JobRoster::Plan plan);
  Gathered<std::vector<HandlerAnswer>> AskAndMerge(const HandlerQuery& query,
                                                   const std::optional<RankSet>& only,
                                                   Duration timeout);

  CollectorSession session_;
  JobRoster roster_;
  const std::optional<RankSet> ranks_;
  Duration timeout_;
  bool numbered_ = false;
  // Of the last look.
  KeptPieces pieces_;
  std::optional<Communicators> communicators_;
};

}  // namespace hangscope
