// A communicator of up to eight ranks on one host, which meet in shared memory.
//
// From NCCL 2.30's source: a start, a split, the first collective and the first transfer with a
// peer each spin in the caller's thread until the peers come. An end, even an abort, waits for the
// kernels and for every graph that holds one. A destroy then sleeps until the peers have let go.
// Assumed: an abort ends the kernels, and nobody notices that a peer has died.
#pragma once

#include <sys/types.h>

#include <memory>

#include "tests/rig/cuda/driver.h"
#include "tests/rig/nccl/proxy.h"

namespace rig {

constexpr int kMostRanks = 8;

// ncclUniqueId. It names a memory file of its maker, so a killed job leaves nothing behind.
struct UniqueId {
  static UniqueId Create();

  uint64_t hash;
  pid_t pid;
  int file;
  char unused[112];
};

// One direction between two ranks. Like NCCL's it has no tags: whatever comes next is taken.
struct Pipe {
  static constexpr uint64_t kSlots = 8;  // NCCL_STEPS: a sender may be this far ahead
  static constexpr size_t kSlotBytes = 512 << 10;

  std::atomic<bool> sender_connected, receiver_connected;
  std::atomic<uint64_t> written, read;
  uint64_t shapes[kSlots];
  char slots[kSlots][kSlotBytes];
};

struct Shared;

// Never freed: PyTorch's watchdog aborts it under the threads that use it.
class Communicator {
 public:
  // Null if the id's maker is gone, or the size is too large.
  static Communicator* Join(const UniqueId& id, const char* name, int size, int rank);
  // Null for a negative colour.
  Communicator* Split(int colour, int key, const char* name);
  void Connect(const std::vector<Call>& calls);
  Pipe& PipeOf(const Call& call, int from, int to) const;
  void Finalize();
  void Destroy();
  void Abort();

  const int size;
  const int rank;
  std::atomic<bool> aborted = false;
  Profiler profiler;
  Proxy proxy{profiler, rank, aborted};
  // Kernels run in the order of their launches, whichever streams they are on. So do host nodes.
  Event* last_kernel = nullptr;
  Event* last_host_node = nullptr;
  Stream* host_stream = nullptr;
  // Each captured kernel holds a copy.
  const std::shared_ptr<int> graph_token = std::make_shared<int>();

 private:
  Communicator(Shared* shared, uint64_t hash, const char* name, int size, int rank);
  void Await(const auto& done) const;
  // Returns whether this was the first call.
  bool LetGo();

  Shared* const shared_;
  int splits_ = 0;
  bool connected_ = false;
  std::atomic<bool> let_go_ = false;
};

}  // namespace rig
