// Keeps the list of this launcher's processes up to date, on a thread of its own: reading a process
// can block, and heartbeats must go on meanwhile.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>

#include "broker/client/address.h"
#include "broker/client/wakeup.h"
#include "rank_agent/agent/gauges/gauge_keeper.h"
#include "rank_agent/agent/processes/parts.h"
#include "rank_agent/agent/processes/process_table.h"
#include "rank_agent/agent/processes/vital_signs.h"

namespace hangscope {

class ProcessTracker {
 public:
  struct Options {
    // We follow the launcher's descendants or, if any are given, these ranks and theirs.
    std::map<pid_t, Membership> attached;
    bool invited = false;  // they have called hangscope_start
    UniqueFd probe_socket;
    AgentMemory memory;
    std::string run;  // the one that `memory` is of
    // Runs on the tracker's thread. `urgent` says that a dying process waits for the watchdog.
    std::function<void(const AgentMemory&, bool urgent)> on_scan;
  };

  struct View {
    std::map<Slot, LocalRank> ranks;
    std::map<Slot, LocalRank> parts;
    std::vector<ProcessInfo> all;  // the living
    const GaugeKeeper* gauges = nullptr;
    std::optional<Address> started_elsewhere;  // the store of ranks that the job starts over ssh

    // Null if it is neither.
    const LocalRank* Find(Slot slot) const {
      const auto& among = ranks.contains(slot) ? ranks : parts;
      return among.contains(slot) ? &among.at(slot) : nullptr;
    }
  };

  explicit ProcessTracker(Options options);

  [[noreturn]] void Run();

  // Whether the job has not asked for us.
  bool Attached() const { return is_attached_; }
  // All of these are for any thread. This asks for a fresh scan, and settles for the last one if
  // that takes long.
  std::shared_ptr<const View> Current();
  std::shared_ptr<const View> Latest();
  // These take effect with the next scan.
  void Tell(const LauncherNews& news);
  void ReleaseDying();
  // The ranks that have joined by now belong to this run. Exits in another are forgotten.
  void OnContact(const std::string& run);
  // Empty once no rank of that run lives.
  std::string RunOfLivingRanks();

 private:
  void Sleep(Duration pause);
  void AcceptProbes();
  void Scan();
  Descendants& ScanTree();
  bool Measure(int64_t now_ns, bool release);

  Options options_;
  const Wakeup wakeup_;
  const bool is_attached_;
  ProcessTree tree_;
  ProcessTable table_;
  VitalSigns vital_signs_;
  GaugeKeeper gauges_{options_.memory.gauges};
  std::map<Slot, LocalRank> parts_;
  Probes probes_;

  std::mutex mutex_;
  std::condition_variable on_scanned_;
  std::shared_ptr<const View> view_;
  std::vector<LauncherNews> news_;
  std::string run_;
  std::set<Slot> of_run_;
  bool new_run_ = false;
  bool release_ = false;
  bool let_go_ = false;
  uint64_t scans_begun_ = 0;
  uint64_t scans_done_ = 0;
};

}  // namespace hangscope
