#include "collector/gather/live/live_job.h"

#include "collector/analysis/communicators.h"
#include "schemas/bus/codec.h"

namespace hangscope {

using namespace std::chrono_literals;

LiveJob::LiveJob(const Address& broker, std::optional<RankSet> ranks, Duration timeout)
    : session_(broker, std::clamp<Duration>(timeout, 1s, 30s)),
      ranks_(std::move(ranks)),
      timeout_(timeout) {}

Gathered<StacksAnswer> LiveJob::Stacks(const StacksQuery& query,
                                       const std::optional<RankSet>& only) {
  std::vector<Activity> activity;
  StackMerger merger;
  StackMerger others;
  const auto merge = [&](const RankSet& ranks, std::string_view payload) {
    auto answer = Decode<StacksAnswer>(payload);
    activity.insert(activity.end(), answer.activity.begin(), answer.activity.end());
    for (StackGroup& group : GroupsOf(answer.groups, ranks)) merger.Add(std::move(group));
    for (StackGroup& group : GroupsOf(answer.others, ranks)) others.Add(std::move(group));
  };
  auto unanswered =
      session_.Ask({kStacksCommand, Encode(query), only ? only : ranks_, timeout_, merge});
  return {{merger.Groups(), std::move(activity), others.Groups()}, std::move(unanswered)};
}

Gathered<std::vector<RankCollectives>> LiveJob::Collectives(CollectivesQuery query,
                                                            const std::optional<RankSet>& only) {
  Gathered<std::vector<RankCollectives>> gathered;
  Communicators communicators;
  std::vector<Rank> answered;
  const auto keep = [&](const RankSet&, std::string_view payload) {
    auto node = Decode<NodeCollectives>(payload);
    // An agent of an earlier release answers rank by rank.
    if (node.ranks.empty()) node.ranks = {Decode<RankCollectives>(payload)};
    for (RankCollectives& records : node.ranks) {
      communicators.Add(records);
      answered.push_back(records.rank);
      gathered.answers.push_back(std::move(records));
    }
  };
  // Call sites can take one rank seconds, and make its part large.
  query.compact = !query.call_sites;
  gathered.unanswered = session_.Ask(
      {kCollectivesCommand, Encode(query), only ? only : ranks_, timeout_, keep, {}, true});
  RankSet asked = RankSet::Of(std::move(answered));
  for (const Unanswered& item : gathered.unanswered) asked |= item.ranks;
  communicators.Conclude(only || ranks_ ? RankSet() : asked);
  for (RankCollectives& records : gathered.answers) {
    communicators.DropDuplicates(records);
    communicators.Resolve(records);
  }
  return gathered;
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
      } else {
        host.gpus.push_back(std::move(gpu));
      }
    }
  };
  session_.Ask({kDevicesCommand,
                "",
                only ? only : ranks_,
                std::min<Duration>(timeout_, 2s),
                merge,
                {},
                true});
  std::ranges::sort(hosts, {}, &HostDevices::ranks);
  return hosts;
}

Gathered<std::vector<RoundTrip>> LiveJob::Ping() {
  Gathered<std::vector<RoundTrip>> gathered;
  const Instant sent = Clock::now();
  const auto time = [&](const RankSet& ranks, std::string_view payload) {
    gathered.answers.push_back({ranks, Decode<PingAnswer>(payload).host, Clock::now() - sent});
  };
  gathered.unanswered = session_.Ask({kPingCommand, "", ranks_, timeout_, time});
  return gathered;
}

std::vector<Unanswered> LiveJob::Command(std::string_view name) {
  return session_.Ask({name, "", ranks_, timeout_, [](const RankSet&, std::string_view) {}});
}

ProfileQuery LiveJob::PlanProfile(ProfileQuery query) const {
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
  return session_.Ask(
      {kProfileCommand, Encode(query), only ? only : ranks_, timeout,
       [&](const RankSet&, std::string_view payload) { on_rank(Decode<RankProfile>(payload)); },
       [&] {
         if (on_progress)
           on_progress(std::clamp(Seconds(Clock::now() - start) / Seconds(duration), 0.0, 1.0));
       }});
}

}  // namespace hangscope
