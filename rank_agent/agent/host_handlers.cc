// The commands that read no rank: `ping`, `processes`, `knock` and `release`.
#include <future>

#include "broker/client/address.h"
#include "rank_agent/agent/handlers.h"
#include "schemas/base/system.h"
#include "schemas/bus/codec.h"
#include "schemas/payloads/knock.h"

namespace hangscope {
namespace {

KnockAnswer::Result KnockAt(const std::string& host) {
  // Every host has the address of Docker's bridge, for one.
  if (IsLocal({host})) return KnockAnswer::kNoAddress;
  if (!RouteTo({host, 1}).link_up) return KnockAnswer::kOwnLinkDown;
  return HostAnswers(host) ? KnockAnswer::kAnswered : KnockAnswer::kNoAnswer;
}

}  // namespace

void HandlePing(const Work& work) {
  RankSet living;
  for (const LocalRank& rank : work.ranks) {
    if (!rank.info.Exited()) living.Add(rank.number);
  }
  work.answer->Decline(work.answer->Ranks() - living, {Reason::kExited});
  if (!living.empty()) work.answer->Send(living, Encode(PingAnswer{HostName()}));
}

void HandleProcesses(const Work& work) {
  std::map<pid_t, Rank> owners;
  std::set<Slot> asked;
  for (const LocalRank& rank : work.ranks) {
    asked.insert(rank.info.slot);
    for (const pid_t helper : rank.helpers) owners[helper] = rank.number;
  }
  OtherProcesses others{HostName()};
  for (const ProcessInfo& info : work.view->all) {
    const LocalRank* known = work.view->Find(info.slot);
    if (!asked.contains(info.slot))
      others.processes.push_back({known != nullptr ? known->info : info,
                                  owners.contains(info.pid) ? owners.at(info.pid) : -1});
  }
  work.answer->Send(work.answer->Ranks(), Encode(others));
}

void HandleKnock(const Work& work) {
  constexpr size_t kMostAddresses = 16;
  std::vector<std::future<KnockAnswer::Result>> knocks;
  for (const std::string& host : Decode<KnockQuery>(work.answer->Arguments()).addresses) {
    if (knocks.size() < kMostAddresses)
      knocks.push_back(std::async(std::launch::async, KnockAt, host));
  }
  KnockAnswer answer;
  for (auto& knock : knocks) answer.result = std::max(answer.result, knock.get());
  work.answer->Send(work.answer->Ranks(), Encode(answer));
}

void HandleRelease(const Work& work) {
  work.tracker.ReleaseDying();
  HandlePing(work);
}

}  // namespace hangscope
