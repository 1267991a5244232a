// Remembers the last minutes of each rank and of its host, so that one which is killed outright
// still has its story.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "rank_agent/agent/processes/local_rank.h"
#include "schemas/payloads/gauges.h"

namespace hangscope {

// Never destroyed. It reads on threads of its own, since a file system may hang.
class GaugeKeeper {
 public:
  using Ranks = std::map<Slot, LocalRank>;

  explicit GaugeKeeper(std::vector<Gauge> earlier) : gauges_(std::move(earlier)) {}

  void Start(const std::function<Ranks()>& ranks);
  std::vector<Gauge> All() const;

 private:
  void ReadMemory(const Ranks& ranks);
  void ReadFiles(const Ranks& ranks);
  // Returns the gauge as it is now.
  Gauge Note(const Gauge& which, int64_t used);
  Gauge& Find(const Gauge& which);

  mutable std::mutex mutex_;
  std::vector<Gauge> gauges_;
  std::map<Slot, Instant> growth_traced_;
  std::map<uint64_t, std::string> disks_;  // a folder on each, by its device
};

}  // namespace hangscope
