#include "rank_agent/agent/handlers.h"
#include "rank_agent/inspect/python_reader.h"
#include "schemas/codec.h"

namespace hangscope {

void HandleStacks(const Work& work) {
  struct Gathered {
    std::mutex mutex;
    StackMerger merger;
    RankSet ranks;
  };
  const auto gathered = std::make_shared<Gathered>();
  ForEachRank(work, [gathered](const LocalRank& rank) {
    Stack stack = PythonReader(rank.info.pid).MainStack();
    const std::lock_guard lock(gathered->mutex);
    gathered->merger.Add({rank.info.rank}, std::move(stack));
    gathered->ranks.Add(rank.info.rank);
  });
  const std::lock_guard lock(gathered->mutex);
  work.answer->Send(gathered->ranks, Encode(StacksAnswer{gathered->merger.Groups()}));
}

}  // namespace hangscope
