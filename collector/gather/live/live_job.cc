#include "collector/gather/live/live_job.h"

#include <utility>

#include "collector/analysis/sources/onlookers.h"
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

// What to do with each part of an answer.
void Ignore(const RankSet&, std::string_view) {}

template <typename Item>
auto KeepItem(std::vector<Item>& into) {
  return [&](const RankSet&, std::string_view payload) { into.push_back(Decode<Item>(payload)); };
}

template <typename Item>
auto KeepList(std::vector<Item>& into) {
  return [&](const RankSet&, std::string_view payload) {
    std::ranges::move(Decode<std::vector<Item>>(payload), std::back_inserter(into));
  };
}

}  // namespace

LiveJob::LiveJob(const Address& broker, std::optional<RankSet> ranks, Duration timeout, Scope scope)
    : session_(broker, std::clamp<Duration>(timeout, 1s, 30s)),
      roster_(std::move(scope)),
      ranks_(std::move(ranks)),
      timeout_(timeout) {}

const JobRoster& LiveJob::Roster(bool clocks) {
  roster_.Apply(
      session_.Roster({.since = roster_.Version(), .tracebacks = true, .clocks = clocks}));
  return roster_;
}

const Worlds& LiveJob::Renumber() {
  numbered_ = true;
  roster_.HoldNumbering(false);
  if (!Roster().HasEveryRank()) {
    // The rest may have only just started, and any request makes an agent look afresh.
    session_.Ask(
        {kPingCommand, "", std::min<Duration>(timeout_, 500ms), Ignore, {}, roster_.SharesOfAll()});
    Roster();
  }
  roster_.RequireChosenWorld();
  if (roster_.Numbering().empty()) {
    throw Error(
        "the job has no ranks yet: try again once a process has RANK set or has joined a process "
        "group");
  }
  roster_.HoldNumbering(true);
  return roster_.Numbering();
}

JobRoster::Plan LiveJob::PlanFor(const std::optional<RankSet>& only, bool exited_too) {
  if (!numbered_ || Roster().Numbering().empty()) Renumber();
  return roster_.PlanFor(only ? only : ranks_, exited_too);
}

std::vector<Unanswered> LiveJob::Ask(CollectorSession::Question question, JobRoster::Plan plan) {
  question.shares = std::move(plan.shares);
  AddUnanswered(plan.unreachable, session_.Ask(std::move(question)));
  // Parts come and go, and nobody who asks for all misses one.
  const RankSet ranks = RankSet::FirstN(std::max(roster_.WorldSize(), 1));
  std::vector<Unanswered> unanswered;
  for (const auto& [some, reason] : plan.unreachable)
    AddUnanswered(unanswered, roster_.Numbering().size() > 1 && IsWhole() ? some & ranks : some,
                  reason);
  return unanswered;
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

Gathered<StacksAnswer> LiveJob::Stacks(const StacksQuery& query) {
  LookGatherer gatherer(0, {}, 0);
  const auto unanswered = Ask(
      {kStacksCommand, Encode(query), timeout_, std::bind_front(&LookGatherer::Add, &gatherer)});
  Gathered<StacksAnswer> stacks = std::move(gatherer).Finish(unanswered, {}).stacks;
  if (IsWhole()) stacks.answers = WithoutOnlookers(std::move(stacks.answers), Numbering());
  return stacks;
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
  const bool all = IsWhole() && roster_.Chosen().world == kMainWorld;
  session_.Ask({kProcessesCommand,
                "",
                std::min<Duration>(timeout_, 2s),
                KeepItem(others),
                {},
                all ? roster_.SharesOfAll() : roster_.PlanFor(ranks_).shares});
  return others;
}

std::vector<StepHistory> LiveJob::Histories(const RankSet& ranks) {
  std::vector<StepHistory> histories;
  if (!ranks.empty())
    Ask({kHistoryCommand, "", std::min<Duration>(timeout_, 1s), KeepList(histories)}, ranks, true);
  std::ranges::sort(histories, {}, &StepHistory::rank);
  return histories;
}

std::vector<RankCloseUp> LiveJob::CloseUps(const RankSet& ranks) {
  std::vector<RankCloseUp> close_ups;
  Ask({kCloseUpCommand, "", std::min<Duration>(timeout_, 2s), KeepItem(close_ups)}, ranks);
  return close_ups;
}

Holdings LiveJob::Holders(std::vector<Resource> resources) {
  Holdings holdings{std::move(resources)};
  const Duration timeout =
      std::min<Duration>(timeout_, FromSeconds(2 + roster_.WorldSize() / 4000.0));
  holdings.unanswered =
      RanksOf(Ask({kHoldersCommand, Encode(holdings.asked), timeout, KeepList(holdings.found)}));
  std::ranges::stable_sort(holdings.found, {}, &Holding::rank);
  return holdings;
}

std::vector<RankDetails> LiveJob::Details(const DetailsQuery& query, const RankSet& ranks) {
  std::vector<RankDetails> details;
  Ask({kDetailsCommand, Encode(query), std::min<Duration>(timeout_, 3s), KeepItem(details)}, ranks,
      true);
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
  const Holder* asked = roster_.HolderOf(through);
  if (asked == nullptr) return {};
  RasQuery query;
  roster_.ForEachHolder([&](Rank, const Holder& holder) {
    if (holder.agent->host == asked->agent->host) query.pids.push_back(holder.process->pid);
  });
  std::vector<CountedGroup> groups;
  const auto place = [&](const RankSet&, std::string_view payload) {
    // A process goes by its pid, and by its host's address where that is not enough.
    std::map<std::pair<int32_t, std::string>, RankSet> ranks;
    roster_.ForEachHolder([&](Rank number, const Holder& holder) {
      ranks[{holder.process->pid, ""}].Add(number);
      for (const std::string& address : holder.agent->addresses)
        ranks[{holder.process->pid, address}].Add(number);
    });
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
  const Holder* holder = roster_.HolderOf(rank);
  if (holder == nullptr) return {};
  std::vector<KnockAnswer> answers;
  Ask({kKnockCommand, Encode(KnockQuery{holder->agent->addresses}), 3s, KeepItem(answers)}, by);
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

void LiveJob::Release() {
  session_.Ask({kReleaseCommand, "", timeout_, Ignore, {}, Roster().SharesOfAll()});
}

std::vector<Unanswered> LiveJob::Terminate(const RankSet& only) {
  JobRoster::Plan plan = Roster().PlanFor(only.empty() ? std::nullopt : std::optional(only));
  if (only.empty()) plan.shares = roster_.SharesOfAll();
  return Ask({kTerminateCommand, Encode(TerminateQuery{!only.empty()}), timeout_, Ignore},
             std::move(plan));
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
