#include <utility>

#include "rank_agent/agent/collectives/rank_collectives.h"
#include "rank_agent/agent/handlers.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

// Gathers ranks' records into one part, since each part costs the broker and the collector more
// than its bytes do. Thread-safe, and a reader that is stuck may outlive the request.
class Batch {
 public:
  explicit Batch(std::shared_ptr<Answer> answer) : answer_(std::move(answer)) {}

  void Add(RankCollectives collectives) {
    constexpr size_t kMostRecords = 1 << 16;
    for (ProcessGroup& group : collectives.groups) group.member_runs = RunsOf(group.members);
    const std::lock_guard lock(mutex_);
    ranks_.Add(collectives.rank);
    records_ += collectives.records.size();
    node_.ranks.push_back(std::move(collectives));
    if (closed_ || records_ >= kMostRecords) SendLocked();
  }

  // From now on each rank goes alone, so that a slow one holds up no other.
  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    SendLocked();
  }

 private:
  void SendLocked() {
    records_ = 0;
    answer_->Send(std::exchange(ranks_, {}), Encode(std::exchange(node_, {})));
  }

  const std::shared_ptr<Answer> answer_;
  std::mutex mutex_;
  NodeCollectives node_;
  RankSet ranks_;
  size_t records_ = 0;
  bool closed_ = false;
};

}  // namespace

void HandleCollectives(const Work& work) {
  const auto query = Decode<CollectivesQuery>(work.answer->Arguments());
  const auto batch = std::make_shared<Batch>(work.answer);
  ForEachRank(
      work,
      [query, batch, answer = work.answer](const LocalRank& rank) {
        RankCollectives collectives = ReadCollectives(rank, query.call_sites, answer->Deadline());
        if (query.RecentFor(rank.info.rank) > 0) KeepRecentRecords(collectives, query.recent);
        if (query.compact) return batch->Add(std::move(collectives));
        answer->Send({rank.info.rank}, Encode(collectives));
      },
      [&] { batch->Close(); });
  batch->Close();
}

}  // namespace hangscope
