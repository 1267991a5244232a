// Follows one rank from outside: its steps, and a few samples a second of its main thread. Any
// thread may use it. Its calls can block for as long as the rank holds its own memory lock.
#pragma once

#include <mutex>
#include <unordered_map>

#include "rank_agent/agent/history/beat_reader.h"
#include "rank_agent/agent/history/step_ledger.h"
#include "rank_agent/agent/processes/local_rank.h"
#include "rank_agent/inspect/process_stacks.h"

namespace hangscope {

class RankHistorian {
 public:
  explicit RankHistorian(const LocalRank& rank);

  void Sample();
  // `foreign_seconds` are those since the last call.
  void ReadLoad(float foreign_seconds);
  // On the host's clock. Nothing if a read of the rank is stuck.
  std::optional<StepHistory> History();

 private:
  void SampleStack(Instant now);
  void ReadSteps();
  void ReadReports(const probe::SharedLogs& logs);

  const pid_t pid_;
  const std::shared_ptr<ProbeLink> probe_;
  std::timed_mutex mutex_;
  StepLedger ledger_;
  BeatReader beats_;
  StepFinder finder_;
  Instant steps_read_;
  int64_t alive_ns_ = 0;
  int64_t reports_ = 0;
  int64_t reported_step_ = 0;
  int64_t reported_rounds_ = 0;
  int64_t starved_ns_ = -1;

  std::optional<ProcessStacks> process_;
  std::optional<ProcessStacks::Thread> main_;
  Instant opened_;
  Instant sampled_;
  std::unordered_map<uint64_t, uint32_t> spots_;  // by a hash of the sample
};

}  // namespace hangscope
