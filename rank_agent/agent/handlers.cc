#include "rank_agent/agent/handlers.h"

#include <thread>

#include "rank_agent/agent/rank_handlers.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Bounds the threads that a process blocking all reads can collect.
constexpr int kMaxReadersOfARank = 32;

void HandlePing(const Work& work) {
  RankSet ranks;
  for (const LocalRank& rank : work.ranks) ranks.Add(rank.info.rank);
  work.answer->Send(ranks, Encode(PingAnswer{HostName()}));
}

void HandleRelease(const Work& work) {
  work.tracker.ReleaseDying();
  HandlePing(work);
}

void HandleTerminate(const Work& work) {
  if (work.tracker.Attached())
    throw Error("it was attached to, and has no launcher of ours to end it");
  send(STDIN_FILENO, &kEndTheJob, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  HandlePing(work);
}

auto* HandlerFor(std::string_view command) {
  if (command == kStacksCommand) return &HandleStacks;
  if (command == kCollectivesCommand) return &HandleCollectives;
  if (command == kProfileCommand) return &HandleProfile;
  if (command == kHandlerCommand) return &CallRankHandler;
  if (command == kHandlersCommand) return &ListRankHandlers;
  if (command == kDevicesCommand) return &HandleDevices;
  if (command == kPingCommand) return &HandlePing;
  if (command == kReleaseCommand) return &HandleRelease;
  if (command == kTerminateCommand) return &HandleTerminate;
  throw Error("its agent (hangscope {}) has no command '{}'", Version(), command);
}

bool OutlivesRank(std::string_view command, const LocalRank& rank) {
  return command == kDevicesCommand ||
         (command == kCollectivesCommand && rank.probe && rank.probe->RecordsNccl());
}

struct Outstanding {
  std::mutex mutex;
  std::condition_variable on_done;
  RankSet ranks;
};

}  // namespace

void Dispatch(const std::shared_ptr<Answer>& answer, RankTracker& tracker) {
  try {
    const auto handler = HandlerFor(answer->Command());
    Work work{answer, tracker};
    for (LocalRank& rank : tracker.Current()) {
      if (!answer->Ranks().Contains(rank.info.rank)) continue;
      if (rank.info.state == RankState::kExited && !OutlivesRank(answer->Command(), rank)) {
        answer->Decline({rank.info.rank}, "the process has exited");
      } else {
        work.ranks.push_back(std::move(rank));
      }
    }
    handler(work);
  } catch (const std::exception& error) {
    answer->Decline(answer->Ranks(), error.what());
  }
  answer->Finish();
}

void ForEachRank(const Work& work, const std::function<void(const LocalRank&)>& task,
                 const std::function<void()>& on_slow) {
  const auto outstanding = std::make_shared<Outstanding>();
  std::unique_lock lock(outstanding->mutex);
  for (const LocalRank& rank : work.ranks) {
    if (*rank.readers >= kMaxReadersOfARank) {
      work.answer->Decline({rank.info.rank}, "earlier reads of the process are still blocked");
      continue;
    }
    std::thread([rank, task, outstanding, answer = work.answer] {
      ++*rank.readers;
      try {
        task(rank);
      } catch (const std::exception& error) {
        answer->Decline({rank.info.rank}, error.what());
      }
      --*rank.readers;
      const std::lock_guard done(outstanding->mutex);
      outstanding->ranks = outstanding->ranks - RankSet{rank.info.rank};
      outstanding->on_done.notify_one();
    }).detach();
    outstanding->ranks.Add(rank.info.rank);
  }
  const auto all_done = [&] { return outstanding->ranks.empty(); };
  const Duration moment = std::min<Duration>(250ms, (work.answer->Deadline() - Clock::now()) / 2);
  if (on_slow && !outstanding->on_done.wait_for(lock, moment, all_done)) on_slow();
  // A task that keeps the deadline itself has the better reason, so it gets a moment to give it.
  outstanding->on_done.wait_until(lock, work.answer->Deadline() + 20ms, all_done);
  work.answer->Decline(outstanding->ranks, "reading the process did not finish in time");
}

}  // namespace hangscope
