#include "tests/rig/nccl/communicator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>

#include <csignal>
#include <utility>

#include "tests/rig/switches.h"

namespace rig {

struct Shared {
  std::atomic<int> joined, connected, split_arrivals;
  std::atomic<pid_t> holders[kMostRanks];  // 0 once a rank has let go
  // A rank may be one split ahead of another.
  struct {
    int colour, key;
    UniqueId id;
  } splits[2][kMostRanks];
  Pipe pipes[2][kMostRanks][kMostRanks];  // for collectives, and for transfers
};

namespace {

int ProfilerVersion() {
  const int nccl = TheSwitches().nccl_version;
  return nccl >= 22900 ? 6 : nccl >= 22800 ? 5 : 4;
}

}  // namespace

UniqueId UniqueId::Create() {
  UniqueId id{.pid = getpid(), .file = memfd_create("standin-nccl", MFD_CLOEXEC)};
  if (getrandom(&id.hash, sizeof id.hash, 0) < 0 || ftruncate(id.file, sizeof(Shared)) != 0)
    std::abort();
  return id;
}

Communicator::Communicator(Shared* shared, uint64_t hash, const char* name, int size, int rank)
    : size(size), rank(rank), profiler(ProfilerVersion(), hash, name, size, rank), shared_(shared) {
  cuEventCreate(&last_kernel, 0);
  cuEventCreate(&last_host_node, 0);
  cuStreamCreate(&host_stream, 0);
}

void Communicator::Await(const auto& done) const {
  Spin([&] { return aborted || done(); });
}

Communicator* Communicator::Join(const UniqueId& id, const char* name, int size, int rank) {
  if (size > kMostRanks) return nullptr;
  const std::string path = "/proc/" + std::to_string(id.pid) + "/fd/" + std::to_string(id.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  auto* shared = static_cast<Shared*>(
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  if (shared == MAP_FAILED) return nullptr;
  shared->holders[rank] = getpid();
  ++shared->joined;
  Spin([&] { return shared->joined == size; });
  if (id.pid == getpid()) close(id.file);
  // The plugin hears of a communicator only once all have come.
  return new Communicator(shared, id.hash, name, size, rank);
}

Communicator* Communicator::Split(int colour, int key, const char* name) {
  const int round = ++splits_;
  auto* asked = shared_->splits[round % 2];
  asked[rank] = {colour, key, UniqueId::Create()};
  ++shared_->split_arrivals;
  Await([&] { return shared_->split_arrivals >= round * size; });
  int leader = rank;
  int new_size = 0;
  int new_rank = 0;
  for (int peer = 0; peer < size; ++peer) {
    if (asked[peer].colour != colour) continue;
    leader = std::min(leader, peer);
    ++new_size;
    if (std::pair(asked[peer].key, peer) < std::pair(key, rank)) ++new_rank;
  }
  const bool joins = colour >= 0 && !aborted;
  if (!joins || leader != rank) close(asked[rank].id.file);
  return joins ? Join(asked[leader].id, name, new_size, new_rank) : nullptr;
}

Pipe& Communicator::PipeOf(const Call& call, int from, int to) const {
  return shared_->pipes[call.IsTransfer() ? 1 : 0][from][to];
}

void Communicator::Connect(const std::vector<Call>& calls) {
  std::vector<Pipe*> pipes;
  bool collective = false;
  for (const Call& call : calls) {
    if (!call.IsTransfer()) {
      collective = true;
    } else if (call.IsSend()) {
      pipes.emplace_back(&PipeOf(call, rank, call.root_or_peer))->sender_connected = true;
    } else {
      pipes.emplace_back(&PipeOf(call, call.root_or_peer, rank))->receiver_connected = true;
    }
  }
  for (Pipe* pipe : pipes)
    Await([&] { return pipe->sender_connected && pipe->receiver_connected; });
  if (!collective || std::exchange(connected_, true)) return;
  ++shared_->connected;
  Await([&] { return shared_->connected == size; });
}

void Communicator::Finalize() {
  cuEventSynchronize(last_kernel);
  Doze([this] { return graph_token.use_count() == 1; });
  proxy.Stop();
}

bool Communicator::LetGo() {
  Finalize();
  if (let_go_.exchange(true)) return false;
  shared_->holders[rank] = 0;
  return true;
}

void Communicator::Destroy() {
  if (!LetGo()) return;
  for (const auto& holder : shared_->holders)
    Doze([&] { return aborted || holder == 0 || kill(holder, 0) != 0; });
  profiler.Finalize();
  munmap(shared_, sizeof(Shared));
}

void Communicator::Abort() {
  aborted = true;
  if (LetGo()) profiler.Finalize();
}

}  // namespace rig
