#include "collector/report/words/notices.h"

#include <fmt/core.h>

#include "collector/report/words/phrases.h"

namespace hangscope {

std::string Describe(const Notice& notice) {
  const std::string ranks = Label(notice.ranks);
  const std::string time = DescribeSeconds(notice.seconds);
  switch (notice.type) {
    case Notice::kNoRanks:
      return "no rank has been seen in a minute, so nothing is watched yet: if the command starts "
             "them elsewhere, as srun, ssh and docker do, put `hangscope --` there; if it "
             "overwrites PYTHONPATH, keep $PYTHONPATH in it";
    case Notice::kUnwatchedCluster:
      return "this driver has joined a Ray cluster that was started without hangscope, so no rank "
             "is watched: start each node with `hangscope -- ray start --block ...`, or call "
             "hangscope.start() in each actor";
    case Notice::kUnseenRanks:
      return fmt::format(
          "the job makes progress, but {} cannot be seen: run `hangscope --` on every node, with "
          "the same key and the same --broker",
          ranks);
    case Notice::kLostSight:
      return fmt::format(
          "lost sight of {}, while the others make progress: check the agent and the network there",
          ranks);
    case Notice::kHeardAgain:
      return "every rank is heard again";
    case Notice::kRecovered:
      return "the job has recovered, after " + time;
    case Notice::kBackToSpeed:
      return fmt::format("the slowdown is over: a step takes {} again",
                         DescribeStepTime(notice.seconds));
    case Notice::kFailedSince:
      return fmt::format("{} {} now failed, after the incident above", ranks,
                         Verb(notice.ranks, "has", "have"));
    case Notice::kNoProof:
      return "nothing proves that the job cannot go on, so it is ended only after --slow-limit";
    case Notice::kStandstill:
      return fmt::format("no collective for {}, and no rank is seen waiting for another", time);
    case Notice::kEndedInStandstill:
      break;
  }
  return fmt::format("the job is ended after {} without a collective or any visible work", time);
}

}  // namespace hangscope
