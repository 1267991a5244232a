// Joins successive dumps of a rank's recorders, whose rings a busy job goes round in seconds.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "rank_agent/ipc/shared_logs.h"
#include "schemas/base/clock.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

class CollectiveHistory {
 public:
  struct Entry {
    CollectiveRecord record;
    std::string label;
  };

  void Add(const RankCollectives& dump, std::vector<probe::LabelRow> labels);

  // How long the next dump can wait.
  Duration Patience() const { return patience_; }
  bool HasGaps() const { return gaps_; }
  bool Full() const { return entries_.size() >= kMostRecords; }
  // Without records; those of `Entries` point into it.
  const RankCollectives& Tables() const { return tables_; }
  // By time of entry.
  const auto& Entries() const { return entries_; }

 private:
  static constexpr size_t kMostRecords = 1 << 18;

  void PlanNext(const RankCollectives& dump);

  RankCollectives tables_;
  std::map<std::tuple<int64_t, uint32_t, int64_t>, Entry> entries_;
  Duration patience_{};
  bool gaps_ = false;
};

}  // namespace hangscope
