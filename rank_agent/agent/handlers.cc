#include "rank_agent/agent/handlers.h"

#include <thread>

#include "rank_agent/agent/rank_handlers.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Bounds the threads that a process blocking all reads can collect.
constexpr int kMaxReadersOfARank = 64;

auto* HandlerFor(std::string_view command) {
  if (command == kLookCommand) return &HandleLook;
  if (command == kProcessesCommand) return &HandleProcesses;
  if (command == kStacksCommand) return &HandleStacks;
  if (command == kCollectivesCommand) return &HandleCollectives;
  if (command == kCloseUpCommand) return &HandleCloseUp;
  if (command == kHoldersCommand) return &HandleHolders;
  if (command == kDetailsCommand) return &HandleDetails;
  if (command == kProfileCommand) return &HandleProfile;
  if (command == kHistoryCommand) return &HandleHistory;
  if (command == kHandlerCommand) return &CallRankHandler;
  if (command == kHandlersCommand) return &ListRankHandlers;
  if (command == kDevicesCommand) return &HandleDevices;
  if (command == kPingCommand) return &HandlePing;
  if (command == kRasCommand) return &HandleRas;
  if (command == kKnockCommand) return &HandleKnock;
  if (command == kReleaseCommand) return &HandleRelease;
  if (command == kTerminateCommand) return &HandleTerminate;
  throw Error("its agent (hangscope {}) has no command '{}'", Version(), command);
}

struct Outstanding {
  std::mutex mutex;
  std::condition_variable on_done;
  RankSet ranks;
  std::vector<Unanswered> failed;
};

}  // namespace

void Dispatch(const std::shared_ptr<Answer>& answer, ProcessTracker& tracker,
              HistoryKeeper& histories) {
  try {
    const auto handler = HandlerFor(answer->Command());
    Work work{answer, tracker, histories, tracker.Current()};
    for (const auto& [slot, number] : answer->Targets()) {
      if (const LocalRank* found = work.view->Find(slot)) {
        work.ranks.emplace_back(*found).number = number;
      } else {
        answer->Decline({number}, {Reason::kExited});
      }
    }
    handler(work);
  } catch (const std::exception& error) {
    answer->Decline(answer->Ranks(), Reason::Of(error));
  }
  answer->Finish();
}

std::vector<Unanswered> ForEachRank(const Work& work,
                                    const std::function<void(const LocalRank&)>& task) {
  const auto outstanding = std::make_shared<Outstanding>();
  std::unique_lock lock(outstanding->mutex);
  for (const LocalRank& rank : work.ranks) {
    if (*rank.readers >= kMaxReadersOfARank) {
      AddUnanswered(outstanding->failed, {rank.number},
                    Reason::Other("earlier reads of the process are still blocked"));
      continue;
    }
    std::thread([rank, task, outstanding] {
      std::optional<Reason> failure;
      ++*rank.readers;
      try {
        task(rank);
      } catch (const std::exception& error) {
        failure = Reason::Of(error);
      }
      --*rank.readers;
      const std::lock_guard done(outstanding->mutex);
      if (failure) AddUnanswered(outstanding->failed, {rank.number}, *failure);
      outstanding->ranks = outstanding->ranks - RankSet{rank.number};
      outstanding->on_done.notify_one();
    }).detach();
    outstanding->ranks.Add(rank.number);
  }
  // A task that keeps the deadline itself has the better reason, so it gets a moment to give it.
  outstanding->on_done.wait_until(lock, work.answer->Deadline() + 20ms,
                                  [&] { return outstanding->ranks.empty(); });
  AddUnanswered(outstanding->failed, outstanding->ranks, {Reason::kReadTimedOut});
  return outstanding->failed;
}

void AnswerForEachRank(const Work& work, const std::function<void(const LocalRank&)>& task) {
  Decline(work, ForEachRank(work, [task](const LocalRank& rank) {
            RequireLiving(rank);
            task(rank);
          }));
}

void Decline(const Work& work, const std::vector<Unanswered>& unanswered) {
  for (const auto& [ranks, reason] : unanswered) work.answer->Decline(ranks, reason);
}

void RequireLiving(const LocalRank& rank) {
  if (rank.info.Exited()) throw Declined(Reason::kExited, "the process has exited");
}

}  // namespace hangscope
