#include "collector/gather/live/live_job.h"

#include <utility>

#include "schemas/bus/codec.h"

namespace hangscope {

using namespace std::chrono_literals;

namespace {

// The NCCL plugin knows only positions, which become ranks once all have answered.
Communicators CommunicatorsOf(const std::vector<RankCollectives>& ranks, const RankSet& world) {
  Communicators communicators;
  for (const RankCollectives& records : ranks) communicators.Add(records);
  communicators.Conclude(world);
  return communicators;
}

}  // namespace

LiveJob::LiveJob(const Address& broker, std::optional<RankSet> ranks, Duration timeout)
    : session_(broker, std::clamp<Duration>(timeout, 1s, 30s)),
      ranks_(std::move(ranks)),
      timeout_(timeout) {}

const JobRoster& LiveJob::Roster(bool clocks) {
  roster_.Apply(
      session_.Roster({.since = roster_.Version(), .tracebacks = true, .clocks = clocks}));
  return roster_;
}

JobRoster::Plan LiveJob::PlanFor(const std::optional<RankSet>& only, bool exited_too) {
  if (!Roster().HasEveryRank()) {
    // The rest may have only just started, and any request makes an agent look afresh.
    session_.Ask({kPingCommand,
                  "",
                  std::min<Duration>(timeout_, 500ms),
                  [](const RankSet&, std::string_view) {},
                  {},
                  roster_.SharesOfAll()});
    Roster();
  }
  if (roster_.WorldSize() == 0) {
    throw Error(
        "the job has no ranks yet: try again once a process has RANK set or has joined a process "
        "group");
  }
  return roster_.PlanFor(only ? only : ranks_, exited_too);
}

std::vector<Unanswered> LiveJob::Ask(CollectorSession::Question question, JobRoster::Plan plan) {
  question.shares = std::move(plan.shares);
  AddUnanswered(plan.unreachable, session_.Ask(std::move(question)));
  return plan.unreachable;
}

std::vector<Unanswered> LiveJob::Ask(CollectorSession::Question question,
                                     const std::optional<RankSet>& only, bool exited_too) {
  return Ask(std::move(question), PlanFor(only, exited_too));
}

GatheredLook LiveJob::Look(const LookQuery& query, uint64_t fingerprint) {
  JobRoster::Plan plan = PlanFor({}, true);
  pieces_.Announce(plan.shares);
  LookGatherer gatherer(roster_.WorldSize(), std::exchange(pieces_, {}), fingerprint);
  const auto unanswered =
      Ask({kLookCommand, Encode(query), timeout_, std::bind_front(&LookGatherer::Add, &gatherer)},
          std::move(plan));
  GatheredLook look = std::move(gatherer).Finish(unanswered, AskedWorld());
  pieces_ = std::move(look.pieces);
  if (!look.taken_again_ns || !communicators_) communicators_ = std::move(look.communicators);
  communicators_->Apply(look.records.answers);
  return look;
}

Gathered<StacksAnswer> LiveJob::Stacks(const StacksQuery& query,
                                       const std::optional<RankSet>& only) {
  LookGatherer gatherer(0, {}, 0);
  const auto unanswered =
      Ask({kStacksCommand, Encode(query), timeout_, std::bind_front(&LookGatherer::Add, &gatherer)},
          only);
  return std::move(gatherer).Finish(unanswered, {}).stacks;
}

Gathered<std::vector<RankCollectives>> LiveJob::Collectives(const CollectivesQuery& query,
                                                            const std::optional<RankSet>& only) {
  Gathered<std::vector<RankCollectives>> gathered;
  RunExpander sets;
  const auto keep = [&](const RankSet&, std::string_view payload) {
    std::ranges::move(Decode<std::vector<RankCollectives>>(payload, sets),
                      std::back_inserter(gathered.answers));
  };
  gathered.unanswered = Ask({kCollectivesCommand, Encode(query), timeout_, keep}, only, true);
  // A few ranks alone cannot say who their peers are.
  if (only && communicators_) {
    communicators_->Apply(gathered.answers);
  } else {
    CommunicatorsOf(gathered.answers, only ? RankSet() : AskedWorld()).Apply(gathered.answers);
  }
  return gathered;
}

std::vector<OtherProcesses> LiveJob::Others() {
  std::vector<OtherProcesses> others;
  const auto keep = [&](const RankSet&, std::string_view payload) {
    others.push_back(Decode<OtherProcesses>(payload));
  };
  session_.Ask({kProcessesCommand,
                "",
                std::min<Duration>(timeout_, 2s),
                keep,
                {},
                ranks_ ? roster_.PlanFor(ranks_).shares : roster_.SharesOfAll()});
  return others;
}

std::vector<RankCloseUp> LiveJob::CloseUps(const RankSet& ranks) {
  std::vector<RankCloseUp> close_ups;
  const auto keep = [&](const RankSet&, std::string_view payload) {
    close_ups.push_back(Decode<RankCloseUp>(payload));
  };
  Ask({kCloseUpCommand, "", std::min<Duration>(timeout_, 2s), keep}, ranks);
  return close_ups;
}

Holdings LiveJob::Holders(std::vector<Resource> resources) {
  Holdings holdings{std::move(resources)};
  const auto keep = [&](const RankSet&, std::string_view payload) {
    std::ranges::move(Decode<std::vector<Holding>>(payload), std::back_inserter(holdings.found));
  };
  const Duration timeout =
      std::min<Duration>(timeout_, FromSeconds(2 + roster_.WorldSize() / 4000.0));
  holdings.unanswered = RanksOf(Ask({kHoldersCommand, Encode(holdings.asked), timeout, keep}));
  std::ranges::stable_sort(holdings.found, {}, &Holding::rank);
  return holdings;
}

std::vector<RankDetails> LiveJob::Details(const DetailsQuery& query, const RankSet& ranks) {
  std::vector<RankDetails> details;
  const auto keep = [&](const RankSet&, std::string_view payload) {
    details.push_back(Decode<RankDetails>(payload));
  };
  Ask({kDetailsCommand, Encode(query), std::min<Duration>(timeout_, 3s), keep}, ranks, true);
  std::ranges::sort(details, {}, &RankDetails::rank);
  return details;
}

std::vector<HostDevices> LiveJob::Devices(const std::optional<RankSet>& only) {
  std::vector<HostDevices> hosts;
  std::map<std::string, size_t> places;
  // Where each rank has an agent of its own, each knows only which GPU is its rank's.
  const auto merge = [&](const RankSet&, std::string_view payload) {
    auto devices = Decode<HostDevices>(payload);
    const auto [place, added] = places.try_emplace(devices.host, hosts.size());
    if (added) return hosts.push_back(std::move(devices));
    HostDevices& host = hosts[place->second];
    host.ranks |= devices.ranks;
    for (Gpu& gpu : devices.gpus) {
      const auto same = std::ranges::find(host.gpus, gpu.uuid, &Gpu::uuid);
      if (same != host.gpus.end()) {
        same->ranks |= gpu.ranks;
        same->owners |= gpu.owners;
      } else {
        host.gpus.push_back(std::move(gpu));
      }
    }
  };
  Ask({kDevicesCommand, "", std::min<Duration>(timeout_, 2s), merge}, only, true);
  std::ranges::sort(hosts, {}, &HostDevices::ranks);
  return hosts;
}

std::vector<CountedGroup> LiveJob::CountLaunches(Rank through) {
  if (roster_.Worlds().empty()) return {};
  const std::vector<Holder>& holders = roster_.Worlds().front().holders;
  const auto asked = std::ranges::find(holders, through, &Holder::rank);
  if (asked == holders.end()) return {};
  RasQuery query;
  for (const Holder& holder : holders) {
    if (holder.agent->host == asked->agent->host) query.pids.push_back(holder.process->pid);
  }
  std::vector<CountedGroup> groups;
  const auto place = [&](const RankSet&, std::string_view payload) {
    // A process goes by its pid, and by its host's address where that is not enough.
    std::map<std::pair<int32_t, std::string>, RankSet> ranks;
    for (const Holder& holder : roster_.Worlds().front().holders) {
      ranks[{holder.process->pid, ""}].Add(holder.rank);
      for (const std::string& address : holder.agent->addresses)
        ranks[{holder.process->pid, address}].Add(holder.rank);
    }
    for (const auto& [hash, members] : Decode<RasAnswer>(payload).communicators) {
      CountedGroup group{hash};
      const bool ours = std::ranges::all_of(members, [&](const RasMember& member) {
        const RankSet& by_address = ranks[{member.pid, member.address}];
        const RankSet& rank = by_address.empty() ? ranks[{member.pid, ""}] : by_address;
        if (member.launched >= 0) group.by_launches[member.launched] |= rank;
        if (member.launched < 0 || member.in_error) group.troubled |= rank;
        return rank.size() == 1;
      });
      if (ours) groups.push_back(std::move(group));
    }
  };
  Ask({kRasCommand, Encode(query), 3s, place}, RankSet{through});
  return groups;
}

std::vector<KnockAnswer> LiveJob::Knock(Rank rank, const RankSet& by) {
  if (roster_.Worlds().empty()) return {};
  const std::vector<Holder>& holders = roster_.Worlds().front().holders;
  const auto holder = std::ranges::find(holders, rank, &Holder::rank);
  if (holder == holders.end()) return {};
  std::vector<KnockAnswer> answers;
  const auto keep = [&](const RankSet&, std::string_view payload) {
    answers.push_back(Decode<KnockAnswer>(payload));
  };
  Ask({kKnockCommand, Encode(KnockQuery{holder->agent->addresses}), 3s, keep}, by);
  return answers;
}

Gathered<std::vector<RoundTrip>> LiveJob::Ping() {
  Gathered<std::vector<RoundTrip>> gathered;
  Roster();  // So that fetching it is not counted.
  const Instant sent = Clock::now();
  const auto time = [&](const RankSet& ranks, std::string_view payload) {
    gathered.answers.push_back({ranks, Decode<PingAnswer>(payload).host, Clock::now() - sent});
  };
  gathered.unanswered = Ask({kPingCommand, "", timeout_, time});
  return gathered;
}

std::vector<Unanswered> LiveJob::Command(std::string_view name) {
  std::vector<Unanswered> unanswered = Roster().PlanFor({}).unreachable;
  AddUnanswered(unanswered, session_.Ask({name,
                                          "",
                                          timeout_,
                                          [](const RankSet&, std::string_view) {},
                                          {},
                                          roster_.SharesOfAll()}));
  return unanswered;
}

ProfileQuery LiveJob::PlanProfile(ProfileQuery query) {
  Roster();  // A large job's takes a moment, which must not come out of the lead.
  const Duration lead = query.torch || query.gpu ? 1s : 250ms;
  query.start_ns = session_.Time().ToBrokerNs(Clock::now() + lead);
  return query;
}

std::vector<Unanswered> LiveJob::Profile(const ProfileQuery& query,
                                         const std::function<void(const RankProfile&)>& on_rank,
                                         const std::function<void(double)>& on_progress,
                                         const std::optional<RankSet>& only) {
  const Instant start = session_.Time().FromBrokerNs(query.start_ns);
  const std::chrono::nanoseconds duration(query.duration_ns);
  // The timeout counts from the window's end.
  const Duration timeout = start + duration + timeout_ - Clock::now();
  return Ask(
      {kProfileCommand, Encode(query), timeout,
       [&](const RankSet&, std::string_view payload) { on_rank(Decode<RankProfile>(payload)); },
       [&] {
         if (on_progress)
           on_progress(std::clamp(Seconds(Clock::now() - start) / Seconds(duration), 0.0, 1.0));
       }},
      only);
}

}  // namespace hangscope
