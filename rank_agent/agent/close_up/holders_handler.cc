// The command `holders`: who on this host has the locks, channels and keys that ranks wait for.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "rank_agent/agent/handlers.h"
#include "rank_agent/inspect/masking.h"
#include "schemas/base/sockets.h"
#include "schemas/base/system.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostOutsiders = 4;

std::string WithoutDigits(std::string key) {
  std::erase_if(key, [](char letter) { return letter >= '0' && letter <= '9'; });
  return key;
}

// What a descriptor of each resource, or of its other end, links to; empty if there is none here.
std::vector<std::string> LinksOf(const std::vector<Resource>& resources) {
  const bool any_socket = std::ranges::count(resources, Resource::kSocket, &Resource::kind) > 0;
  const auto tcp = any_socket ? ListTcpSockets() : std::vector<TcpSocket>();
  const auto local = any_socket ? ListUnixSockets() : std::vector<UnixSocket>();
  std::vector<std::string> links;
  for (const Resource& resource : resources) {
    std::string& link = links.emplace_back(
        resource.IsLock() || resource.kind == Resource::kSharedMemory ? resource.name : "");
    if (resource.kind == Resource::kPipe) link = fmt::format("pipe:[{}]", resource.inode);
    if (resource.kind != Resource::kSocket) continue;
    for (const TcpSocket& socket : tcp) {
      if (socket.peer_port == resource.port && Endpoint(socket.host, socket.port) == resource.name)
        link = fmt::format("socket:[{}]", socket.inode);
    }
    for (const UnixSocket& socket : local) {
      if (socket.peer_inode == resource.inode && resource.port == 0)
        link = fmt::format("socket:[{}]", socket.inode);
    }
  }
  return links;
}

int64_t CreatedNs(const std::string& path) {
  struct statx file {};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_BTIME, &file) != 0 ||
      (file.stx_mask & STATX_BTIME) == 0)
    return 0;
  return file.stx_btime.tv_sec * 1'000'000'000 + file.stx_btime.tv_nsec;
}

bool Works(pid_t top) {
  constexpr int64_t kLeastCpuNs = 20'000'000;
  constexpr int64_t kLeastBytes = 8 << 10;
  ProcessTree tree([top](pid_t pid, const ProcessStat&) { return pid == top; });
  const auto totals = [&] {
    std::pair<int64_t, int64_t> sums;
    for (const auto& [pid, process] : tree.Scan()) {
      sums.first += process.stat.cpu_ns + process.stat.reaped_cpu_ns;
      sums.second += ReadIoBytes(pid);
    }
    return sums;
  };
  const auto [cpu_ns, bytes] = totals();
  std::this_thread::sleep_for(250ms);
  const auto [later_cpu_ns, later_bytes] = totals();
  return later_cpu_ns - cpu_ns >= kLeastCpuNs || later_bytes - bytes >= kLeastBytes;
}

class HolderSearch {
 public:
  explicit HolderSearch(const Work& work)
      : work_(work), resources_(Decode<std::vector<Resource>>(work.answer->Arguments())) {}

  std::vector<Holding> Run() && {
    std::set<pid_t> searched;
    for (const LocalRank& rank : work_.ranks) searched.insert(rank.info.pid);
    for (const LocalRank& rank : work_.ranks) {
      AddKeys(rank);
      AddDescriptors(rank.info.pid, rank.number, "");
      for (const pid_t helper : rank.helpers) {
        if (searched.insert(helper).second) AddDescriptors(helper, rank.number, KernelName(helper));
      }
    }
    const size_t of_ranks = found_.size();
    for (const pid_t pid : AllProcesses()) {
      if (!searched.contains(pid) && found_.size() < of_ranks + kMostOutsiders)
        AddDescriptors(pid, Holding::kOutsider, KernelName(pid));
    }
    return std::move(found_);
  }

 private:
  void AddKeys(const LocalRank& rank) {
    if (!rank.probe || std::ranges::count(resources_, Resource::kStoreKey, &Resource::kind) == 0)
      return;
    const Masker masker(rank.info.pid);
    for (const std::string& noted : rank.probe->Noted(&ProbeNotes::keys_set)) {
      const std::string key = masker.Text(noted);
      for (uint32_t index = 0; index < resources_.size(); ++index) {
        const Resource& awaited = resources_[index];
        if (awaited.kind == Resource::kStoreKey &&
            WithoutDigits(awaited.name) == WithoutDigits(key))
          found_.push_back({index, rank.number, HostName(), rank.info.pid, key});
      }
    }
  }

  void AddDescriptors(pid_t pid, Rank rank, const std::string& name) {
    if (std::ranges::all_of(links_, &std::string::empty)) return;
    const bool outsider = rank == Holding::kOutsider;
    for (const Descriptor& open : ListDescriptors(pid)) {
      for (uint32_t index = 0; index < resources_.size(); ++index) {
        const Resource& resource = resources_[index];
        if (open.link.empty() || open.link != links_[index]) continue;
        const bool unread =
            outsider && std::ranges::count(work_.view->all, pid, &ProcessInfo::pid) > 0;
        // An outside service is named by its address.
        if (outsider && !resource.IsLock() && !(unread && resource.kind == Resource::kSocket))
          continue;
        if (resource.kind == Resource::kPipe && !open.writes) continue;
        const std::string about = ReadEntry(pid, 0, fmt::format("fdinfo/{}", open.number));
        if (resource.kind == Resource::kFileLock && about.find("\nlock:") == about.npos) continue;
        found_.push_back({index, rank, HostName(), pid, name, outsider && Works(pid),
                          CreatedNs(open.link), unread});
      }
    }
  }

  const Work& work_;
  const std::vector<Resource> resources_;
  const std::vector<std::string> links_ = LinksOf(resources_);
  std::vector<Holding> found_;
};

}  // namespace

void HandleHolders(const Work& work) {
  work.answer->Send(work.answer->Ranks(), Encode(HolderSearch(work).Run()));
}

}  // namespace hangscope
