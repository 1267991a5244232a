#include "rank_agent/agent/processes/rank_tracker.h"

#include <poll.h>

#include <algorithm>
#include <utility>

#include "rank_agent/inspect/proc/access.h"
#include "rank_agent/inspect/proc/rank_finder.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

bool StillRuns(const RankInfo& info, const Descendants& processes) {
  const auto found = processes.find(info.pid);
  return found != processes.end() && found->second.stat.start_ticks == info.start_ticks;
}

}  // namespace

RankTracker::RankTracker(pid_t launcher, std::map<pid_t, RankClaim> attached, bool invited,
                         UniqueFd probe_socket, Listener on_scan)
    : probe_socket_(std::move(probe_socket)),
      on_scan_(std::move(on_scan)),
      is_attached_(!attached.empty() && !invited),
      attached_(std::move(attached)),
      tree_(
          [this, launcher = attached_.empty() ? launcher : -1](pid_t pid, const ProcessStat& stat) {
            return stat.parent == launcher || attached_.contains(pid);
          }) {}

void RankTracker::Run() {
  const Instant start = Clock::now();
  while (true) {
    AcceptProbes();
    Scan();
    // Ranks mostly appear in a job's first moments, or bring a probe, which wakes us.
    const Duration age = Clock::now() - start;
    Sleep(std::min<Duration>(std::max<Duration>(age / 10, 50ms),
                             kHeartbeatInterval - age % kHeartbeatInterval));
  }
}

void RankTracker::Sleep(Duration pause) {
  std::vector<pollfd> events = {{wakeup_.Fd(), POLLIN, 0}, {probe_socket_.Get(), POLLIN, 0}};
  for (const auto& [pid, probe] : probes_) events.push_back({probe->Descriptor(), POLLIN, 0});
  poll(events.data(), events.size(), static_cast<int>(Milliseconds(pause)));
  wakeup_.Clear();
  auto event = events.begin() + 2;
  for (const auto& [pid, probe] : probes_) {
    if ((event++)->revents != 0) probe->OnReadable();
  }
}

void RankTracker::Tell(const LauncherNews& news) {
  const std::lock_guard lock(mutex_);
  news_.push_back(news);
  let_go_ |= news.kind == LauncherNews::kLetGo;
  wakeup_.Raise();
}

void RankTracker::ReleaseDying() {
  const std::lock_guard lock(mutex_);
  release_ = true;
  wakeup_.Raise();
}

std::vector<LocalRank> RankTracker::Current() {
  constexpr auto kPatience = 250ms;
  std::unique_lock lock(mutex_);
  const uint64_t wanted = scans_begun_ + 1;
  wakeup_.Raise();
  on_scanned_.wait_for(lock, kPatience, [&] { return scans_done_ >= wanted; });
  std::vector<LocalRank> ranks;
  ranks.reserve(ranks_.size());
  for (const auto& [rank, local] : ranks_) ranks.push_back(local);
  return ranks;
}

void RankTracker::AcceptProbes() {
  constexpr int kMostAtOnce = 1024;
  constexpr int kGreetingMs = 20;
  for (int i = 0; i < kMostAtOnce; ++i) {
    UniqueFd socket(accept4(probe_socket_.Get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket) return;
    const uid_t user = probe::PeerOf(socket.Get()).uid;
    if (user != geteuid() && geteuid() != 0) continue;
    pollfd greeting{socket.Get(), POLLIN, 0};
    poll(&greeting, 1, kGreetingMs);  // If it is late, a later scan reads it.
    auto link = std::make_shared<ProbeLink>(std::move(socket));
    probes_[link->Pid()] = link;
  }
}

void RankTracker::Scan() {
  std::unique_lock lock(mutex_);
  const uint64_t scan = ++scans_begun_;
  const bool release = std::exchange(release_, false);
  for (const LauncherNews& news : std::exchange(news_, {})) vital_signs_.OnNews(news);
  if (let_go_) {
    ranks_.clear();
    on_scan_({});
    scans_done_ = scan;
    return on_scanned_.notify_all();
  }
  lock.unlock();

  Descendants& processes = tree_.Scan();
  // This also turns away any process that is not the job's.
  std::erase_if(probes_, [&](const auto& probe) { return !processes.contains(probe.first); });
  for (const auto& [pid, probe] : probes_) processes.at(pid).stated = probe->Claim();
  std::erase_if(attached_, [&](const auto& rank) { return !processes.contains(rank.first); });
  for (const auto& [pid, claim] : attached_) {
    if (!probes_.contains(pid) || !processes.at(pid).stated) processes.at(pid).stated = claim;
  }

  std::map<Rank, LocalRank> ranks;
  for (const auto& [rank, pid] : FindRanks(processes)) {
    ranks[rank] = Describe(rank, pid, processes);
  }
  for (auto [rank, local] : ranks_) {
    // A process that lives on, but is this rank no more, was taken for it by mistake.
    if (ranks.contains(rank) || StillRuns(local.info, processes)) continue;
    local.info.state = RankState::kExited;
    ranks[rank] = local;
  }

  std::vector<RankInfo> infos;
  infos.reserve(ranks.size());
  for (auto& [rank, local] : ranks) {
    // It may have closed its socket since we woke.
    if (local.probe && local.probe->Descriptor() >= 0 && local.info.state == RankState::kExited)
      local.probe->OnReadable();
    vital_signs_.Measure(local.info, local.probe.get(), local.scripted);
    if (local.probe && local.probe->WaitStatus()) local.info.state = RankState::kExited;

    infos.push_back(local.info);
  }
  for (const auto& [pid, probe] : probes_) {
    const auto info = std::ranges::find(infos, pid, &RankInfo::pid);
    const bool no_incident = info == infos.end() || info->asked_to_end ||
                             (info->ending && info->ending->announced && !info->Failed());
    if (release || no_incident) probe->Release();
  }
  on_scan_(infos);
  lock.lock();
  ranks_ = std::move(ranks);
  scans_done_ = scan;
  on_scanned_.notify_all();
}

LocalRank RankTracker::Describe(Rank rank, pid_t pid, const Descendants& processes) const {
  const Descendant& process = processes.at(pid);
  const bool joined =
      probes_.contains(pid) && (probes_.at(pid)->Claim() || probes_.at(pid)->RecordsNccl());
  const RankClaim inherited = process.inherited.value_or(RankClaim{});
  LocalRank local{{.rank = rank,
                   .world_size = process.stated.value_or(inherited).world_size,
                   .pid = pid,
                   .start_ticks = process.stat.start_ticks,
                   .incarnation = inherited.attempt,
                   .state = process.stat.Stopped() ? RankState::kStopped : RankState::kAlive,
                   .joined = joined},
                  probes_.contains(pid) ? probes_.at(pid) : nullptr,
                  std::make_shared<std::atomic<int>>(0),
                  process.python};
  const auto parent = processes.find(process.stat.parent);
  local.scripted = parent != processes.end() && parent->second.inherited == process.inherited;
  for (const auto& [other, descendant] : processes) {
    // A rank that is a container's first process adopts the sidecar of hangscope_start.
    const bool ours = other == getppid() || descendant.stat.parent == getppid();
    if (descendant.helper_of == pid && !(ours && attached_.contains(pid)))
      local.helpers.push_back(other);
  }
  if (const auto before = ranks_.find(rank); before != ranks_.end()) {
    const RankInfo& old = before->second.info;
    if (old.pid == pid) local.readers = before->second.readers;
    if (old.pid == pid && PausedByUs(pid, process.stat)) local.info.state = old.state;
    // A command that a script ran before the trainer was no incarnation of it.
    const int restarts =
        StillRuns(old, processes) || before->second.python != process.python ? 0 : 1;
    local.info.incarnation = std::max(local.info.incarnation, old.incarnation + restarts);
  }
  return local;
}

}  // namespace hangscope
