#include "rank_agent/agent/processes/process_tracker.h"

#include <poll.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "rank_agent/agent/processes/torch_spawn.h"
#include "rank_agent/ipc/unix_socket.h"
#include "schemas/base/text.h"
#include "schemas/bus/messages.h"

namespace hangscope {

using namespace std::chrono_literals;

namespace {

bool IsOurService(pid_t pid) {
  const auto folder = [](pid_t of) {
    return std::filesystem::path(ExecutablePath(of)).parent_path();
  };
  const std::string name(BaseName(ExecutablePath(pid)));
  return folder(pid) == folder(getpid()) &&
         (name.starts_with("hangscope") || name == "broker" || name == "collector");
}

}  // namespace

ProcessTracker::ProcessTracker(Options options)
    : options_(std::move(options)),
      is_attached_(!options_.attached.empty() && !options_.invited),
      tree_(
          [this, launcher = options_.attached.empty() ? getppid() : -1](pid_t pid,
                                                                        const ProcessStat& stat) {
            return stat.parent == launcher || options_.attached.contains(pid);
          },
          options_.memory.last_slot),
      table_(options_.memory),
      vital_signs_(options_.memory.out_of_memory_kills),
      view_(std::make_shared<View>(View{table_.Rows()})),
      run_(options_.run) {
  OnContact(options_.run);
}

void ProcessTracker::Run() {
  const Instant start = Clock::now();
  gauges_.Start([this] { return Latest()->ranks; });
  while (true) {
    AcceptProbes();
    Scan();
    // Ranks mostly appear in a job's first moments, or bring a probe, which wakes us.
    const Duration age = Clock::now() - start;
    Sleep(std::min<Duration>(std::max<Duration>(age / 10, 50ms),
                             kHeartbeatInterval - age % kHeartbeatInterval));
  }
}

void ProcessTracker::Sleep(Duration pause) {
  std::vector<pollfd> events = {{wakeup_.Fd(), POLLIN, 0},
                                {options_.probe_socket.Get(), POLLIN, 0}};
  for (const auto& [pid, probe] : probes_) events.push_back({probe->Descriptor(), POLLIN, 0});
  poll(events.data(), events.size(), static_cast<int>(Milliseconds(pause)));
  wakeup_.Clear();
  auto event = events.begin() + 2;
  for (const auto& [pid, probe] : probes_) {
    if ((event++)->revents != 0) probe->OnReadable();
  }
}

void ProcessTracker::Tell(const LauncherNews& news) {
  const std::lock_guard lock(mutex_);
  news_.push_back(news);
  let_go_ |= news.kind == LauncherNews::kLetGo;
  wakeup_.Raise();
}

void ProcessTracker::ReleaseDying() {
  const std::lock_guard lock(mutex_);
  release_ = true;
  wakeup_.Raise();
}

void ProcessTracker::OnContact(const std::string& run) {
  const std::lock_guard lock(mutex_);
  new_run_ |= !run_.empty() && run != run_;
  run_ = run;
  of_run_.clear();
  for (const auto& [slot, rank] : view_->ranks) {
    if (rank.info.joined) of_run_.insert(slot);
  }
}

std::string ProcessTracker::RunOfLivingRanks() {
  const std::lock_guard lock(mutex_);
  const auto lives = [&](Slot slot) {
    return view_->ranks.contains(slot) && !view_->ranks.at(slot).info.Exited();
  };
  return std::ranges::any_of(of_run_, lives) ? run_ : "";
}

std::shared_ptr<const ProcessTracker::View> ProcessTracker::Latest() {
  const std::lock_guard lock(mutex_);
  return view_;
}

std::shared_ptr<const ProcessTracker::View> ProcessTracker::Current() {
  constexpr auto kPatience = 250ms;
  std::unique_lock lock(mutex_);
  const uint64_t wanted = scans_begun_ + 1;
  wakeup_.Raise();
  on_scanned_.wait_for(lock, kPatience, [&] { return scans_done_ >= wanted; });
  return view_;
}

void ProcessTracker::AcceptProbes() {
  constexpr int kMostAtOnce = 1024;
  constexpr int kGreetingMs = 20;
  for (int i = 0; i < kMostAtOnce; ++i) {
    UniqueFd socket(accept4(options_.probe_socket.Get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket) return;
    const uid_t user = probe::PeerOf(socket.Get()).uid;
    if (user != geteuid() && geteuid() != 0) continue;
    pollfd greeting{socket.Get(), POLLIN, 0};
    poll(&greeting, 1, kGreetingMs);  // If it is late, a later scan reads it.
    auto link = std::make_shared<ProbeLink>(std::move(socket));
    probes_[link->Pid()] = link;
  }
}

void ProcessTracker::Scan() {
  std::unique_lock lock(mutex_);
  const uint64_t scan = ++scans_begun_;
  const bool release = std::exchange(release_, false);
  for (const LauncherNews& news : std::exchange(news_, {})) vital_signs_.OnNews(news);
  const bool let_go = let_go_;
  if (std::exchange(new_run_, false))
    std::erase_if(table_.Rows(), [](const auto& row) { return row.second.info.Exited(); });
  lock.unlock();

  const auto view = std::make_shared<View>();
  bool urgent = false;
  if (let_go) {
    table_.Rows().clear();
    parts_.clear();
  } else {
    Descendants& processes = ScanTree();
    const int64_t now_ns = WallNs();
    table_.Update(processes, now_ns);
    urgent = Measure(now_ns, release);
    // This also turns away any process that is not the job's.
    std::erase_if(probes_, [&](const auto& probe) { return !processes.contains(probe.first); });
    for (auto& [slot, row] : table_.Rows()) Name(processes, row);
    for (const auto& [pid, probe] : probes_) {
      if (const auto store = probe->Noted(&ProbeNotes::started_elsewhere))
        view->started_elsewhere = store;
    }
    UpdateParts(processes, table_.Rows(), probes_, now_ns, parts_);
    for (const auto& [pid, process] : processes) {
      // These are ours. A rank that is a container's first process even adopts its sidecar.
      const bool under_launcher = process.stat.parent == getppid();
      if (pid == getppid() || (under_launcher && IsOurService(pid))) {
        for (auto& [slot, row] : table_.Rows()) std::erase(row.helpers, pid);
      } else {
        view->all.push_back(BasicInfo(pid, process));
      }
    }
  }
  view->ranks = table_.Rows();
  view->parts = parts_;
  view->gauges = &gauges_;
  AgentStatus status = table_.Status();
  for (const auto& [slot, part] : parts_) status.processes.push_back(part.info);
  options_.on_scan({tree_.LastSlot(), std::move(status), table_.Tracebacks(),
                    vital_signs_.EarlierKills(), gauges_.All()},
                   urgent);
  lock.lock();
  view_ = view;
  scans_done_ = scan;
  on_scanned_.notify_all();
}

Descendants& ProcessTracker::ScanTree() {
  Descendants& processes = tree_.Scan();
  std::erase_if(options_.attached,
                [&](const auto& rank) { return !processes.contains(rank.first); });
  for (const auto& [pid, claim] : options_.attached) {
    // A scan with this first puts it in its launcher's world, whatever it goes on to state.
    Descendant& process = processes.at(pid);
    process.inherited = {claim.rank, claim.size, process.inherited.value_or(RankClaim{}).attempt};
    process.master_addr = "";
    process.master_port = claim.store;
    if (!process.stated) process.stated = claim;
  }
  std::set<pid_t> parents_of_joining;
  for (const auto& [pid, probe] : probes_) {
    const auto claim = probe->Noted(&ProbeNotes::claim);
    if (!claim || !processes.contains(pid)) continue;
    processes.at(pid).stated = claim;
    if (!probe->Joined()) parents_of_joining.insert(processes.at(pid).stat.parent);
  }
  for (auto& [pid, process] : processes) {
    if (process.spawned && process.python && !process.stated && !process.by_torch_spawn &&
        parents_of_joining.contains(process.stat.parent))
      process.by_torch_spawn = IsByTorchSpawn(pid);
  }
  return processes;
}

// Returns whether a dying process is left waiting.
bool ProcessTracker::Measure(int64_t now_ns, bool release) {
  std::set<pid_t> held;
  for (auto& [slot, row] : table_.Rows()) {
    ProcessInfo& info = row.info;
    // One that has died meanwhile may have left its notes with a connection that no agent took.
    const auto probe = probes_.find(info.pid);
    if (probe != probes_.end() && (!info.Exited() || info.exited_ns == now_ns || !row.probe))
      row.probe = probe->second;
    if (row.probe) {
      // It may have closed its socket since we woke.
      if (row.probe->Descriptor() >= 0 && info.Exited()) row.probe->OnReadable();
      info.joined = row.probe->Joined();
    }
    vital_signs_.Measure(row, table_.Rows());
    if (!info.ending) row.traceback.clear();
    if (row.probe && info.ending &&
        (row.traceback.empty() || !info.Exited() || info.exited_ns == now_ns))
      row.traceback = row.probe->Noted(&ProbeNotes::traceback);
    if (row.probe && row.probe->WaitStatus() && !info.Exited()) {
      info.state = ProcessState::kExited;
      info.exited_ns = now_ns;
    }
    const bool harmless = info.ending && info.ending->announced && !info.Failed();
    if (!release && !info.is_helper && !info.asked_to_end && !harmless) held.insert(info.pid);
  }
  vital_signs_.ForgetAllBut([&](Slot slot) { return table_.Rows().contains(slot); });
  for (const auto& [pid, probe] : probes_) {
    if (!held.contains(pid)) probe->Release();
  }
  return std::ranges::any_of(table_.Rows(), [&](const auto& row) {
    return row.second.info.Failed() && held.contains(row.second.info.pid);
  });
}

}  // namespace hangscope
