// Keeps the list of this launcher's ranks up to date, on a thread of its own: reading a process
// can block, and heartbeats must go on meanwhile.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "broker/client/wakeup.h"
#include "rank_agent/agent/processes/vital_signs.h"
#include "rank_agent/inspect/proc/process_tree.h"
#include "schemas/bus/messages.h"

namespace hangscope {

struct LocalRank {
  RankInfo info;
  std::shared_ptr<ProbeLink>
      probe;  // null until it has joined a process group, failed or called us
  // How many threads are reading this process. Shared by all copies.
  std::shared_ptr<std::atomic<int>> readers;
  bool python = false;
  std::vector<pid_t> helpers;
  bool scripted = false;  // see VitalSigns
};

class RankTracker {
 public:
  using Listener = std::function<void(const std::vector<RankInfo>&)>;

  // Follows the launcher's descendants or, if any are given, the `attached` ranks and theirs.
  // They have `invited` us if they called hangscope_start. `on_scan` runs on the tracker's thread.
  RankTracker(pid_t launcher, std::map<pid_t, RankClaim> attached, bool invited,
              UniqueFd probe_socket, Listener on_scan);

  [[noreturn]] void Run();

  // Whether the job has not asked for us.
  bool Attached() const { return is_attached_; }
  // Any thread. Asks for a fresh scan, and settles for the last one if that takes long.
  std::vector<LocalRank> Current();
  // Any thread; both take effect with the next scan.
  void Tell(const LauncherNews& news);
  void ReleaseDying();

 private:
  void Sleep(Duration pause);
  void AcceptProbes();
  void Scan();
  LocalRank Describe(Rank rank, pid_t pid, const Descendants& processes) const;

  const UniqueFd probe_socket_;
  const Listener on_scan_;
  const Wakeup wakeup_;
  const bool is_attached_;
  std::map<pid_t, RankClaim> attached_;
  ProcessTree tree_;
  VitalSigns vital_signs_;
  std::map<pid_t, std::shared_ptr<ProbeLink>> probes_;

  std::mutex mutex_;
  std::condition_variable on_scanned_;
  std::map<Rank, LocalRank> ranks_;  // written by the tracker's thread only
  std::vector<LauncherNews> news_;
  bool release_ = false;
  bool let_go_ = false;
  uint64_t scans_begun_ = 0;
  uint64_t scans_done_ = 0;
};

}  // namespace hangscope
