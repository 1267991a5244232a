#include "tools/simulator/simulated_agent.h"

#include <algorithm>
#include <thread>

#include "schemas/base/error.h"
#include "schemas/bus/codec.h"
#include "schemas/payloads/knock.h"
#include "schemas/payloads/profile.h"
#include "schemas/payloads/steps.h"

namespace hangscope::simulator {
namespace {

RankProfile ProfileOf(const Simulation& simulation, Rank rank, const std::string& host,
                      const ProfileQuery& query, int64_t late_ns) {
  RankProfile profile{.rank = rank,
                      .host = host,
                      .pid = simulation.InfoOf(rank).pid,
                      .threads = {{1, "main", true}}};
  std::vector<StackChange>& changes = profile.threads[0].changes;
  std::map<Stack, int32_t> leaves;
  const int64_t period_ns = 1'000'000'000 / std::clamp(query.rate_hz, 1, kMaxProfileRateHz);
  for (int64_t offset_ns = late_ns; offset_ns < query.duration_ns;
       offset_ns += period_ns, ++profile.samples) {
    const auto [leaf, added] =
        leaves.try_emplace(simulation.StackOf(rank, query.start_ns + offset_ns), kNoNode);
    for (auto frame = leaf->first.rbegin(); added && frame != leaf->first.rend(); ++frame) {
      profile.nodes.push_back({leaf->second, static_cast<uint32_t>(profile.frames.size())});
      profile.frames.push_back(*frame);
      leaf->second = static_cast<int32_t>(profile.nodes.size() - 1);
    }
    if (changes.empty() || changes.back().node != leaf->second)
      changes.push_back({offset_ns, leaf->second});
  }
  changes.push_back({query.duration_ns, kNoNode});
  try {
    if (query.timeline)
      profile.collectives = simulation.RecordsOf(rank, {}, query.start_ns + query.duration_ns);
  } catch (const Error& error) {
    profile.notes = {error.what()};
  }
  return profile;
}

void AnswerCollectives(const Simulation& simulation, Answer& answer) {
  const auto [records, unanswered] =
      RecordsOf(simulation, answer.Ranks(), Decode<CollectivesQuery>(answer.Arguments()), WallNs());
  for (const auto& [ranks, reason] : unanswered) answer.Decline(ranks, reason);
  answer.Send(answer.Ranks() - RanksOf(unanswered), Encode(records));
}

void AnswerLook(SimulatedLooks& looks, Answer& answer) {
  LookPacker packer(answer.KnownPieces());
  if (answer.Command() == kStacksCommand) {
    looks.AddStacks(answer.Ranks(), Decode<StacksQuery>(answer.Arguments()), WallNs(), packer);
  } else {
    const auto query = Decode<LookQuery>(answer.Arguments());
    looks.AddSummaries(answer.Ranks(), query, WallNs(), packer);
    looks.AddStacks(answer.Ranks(), query.stacks, WallNs(), packer);
  }
  answer.Send(answer.Ranks(), std::move(packer).Finish());
}

// It really waits for the window, so that its first sample is as late as a real one's would be.
void AnswerProfile(const Simulation& simulation, const std::string& host, Answer& answer) {
  const auto query = Decode<ProfileQuery>(answer.Arguments());
  const Instant start = answer.Time().FromBrokerNs(query.start_ns);
  answer.SleepUntil(start);
  const int64_t late_ns = std::clamp<int64_t>(WallNs() - query.start_ns, 0, query.duration_ns - 1);
  // Or one agent's work would make the next on this host late.
  answer.SleepUntil(start +
                    std::chrono::nanoseconds(std::min<int64_t>(query.duration_ns, 500'000'000)));
  for (const Rank rank : answer.Ranks().ToVector())
    answer.Send({rank}, Encode(ProfileOf(simulation, rank, host, query, late_ns)));
}

}  // namespace

void AnswerRequest(const Simulation& simulation, SimulatedLooks& looks, const std::string& host,
                   const std::shared_ptr<Answer>& request) {
  Answer& answer = *request;
  if (answer.Command() == kPingCommand) {
    answer.Send(answer.Ranks(), Encode(PingAnswer{host}));
  } else if (answer.Command() == kHistoryCommand) {
    answer.Send(answer.Ranks(), Encode(std::vector<StepHistory>()));
  } else if (answer.Command() == kKnockCommand) {
    answer.Send(answer.Ranks(), Encode(KnockAnswer{KnockAnswer::kNoAnswer}));
  } else if (answer.Command() == kStacksCommand || answer.Command() == kLookCommand) {
    AnswerLook(looks, answer);
  } else if (answer.Command() == kCollectivesCommand) {
    AnswerCollectives(simulation, answer);
  } else if (answer.Command() == kProfileCommand) {
    return std::thread([&simulation, host, request] {
             AnswerProfile(simulation, host, *request);
             request->Finish();
           })
        .detach();
  } else {
    answer.Decline(answer.Ranks(),
                   Reason::Other("the simulator has no command " + answer.Command()));
  }
  answer.Finish();
}

}  // namespace hangscope::simulator
