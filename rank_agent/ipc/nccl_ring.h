// The shared memory in which our NCCL plugin records, and which the agent reads while the rank
// runs, is stopped or is dead. Writers never wait. Not a stable interface: the probe's greeting
// covers it.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "rank_agent/ipc/published.h"

namespace hangscope::nccl {

// One of NCCL's names for a function, type, algorithm or protocol.
using Word = std::array<char, 16>;

template <size_t kSize>
std::string_view TextOf(const std::array<char, kSize>& letters) {
  const std::string_view all(letters.data(), kSize);
  return all.substr(0, all.find('\0'));
}

struct Datatype {
  std::string_view nccl_name;
  std::string_view name;
  uint64_t width;
};

inline Datatype DatatypeOf(std::string_view nccl_name) {
  static constexpr Datatype kTypes[] = {{"ncclFloat32", "Float", 4},
                                        {"ncclBfloat16", "BFloat16", 2},
                                        {"ncclFloat16", "Half", 2},
                                        {"ncclFloat64", "Double", 8},
                                        {"ncclInt8", "Char", 1},
                                        {"ncclInt32", "Int", 4},
                                        {"ncclUint32", "UInt32", 4},
                                        {"ncclInt64", "Long", 8},
                                        {"ncclUint64", "UInt64", 8},
                                        {"ncclFloat8e4m3", "Float8_e4m3fn", 1},
                                        {"ncclFloat8e5m2", "Float8_e5m2", 1}};
  const auto* found = std::ranges::find(kTypes, nccl_name, &Datatype::nccl_name);
  // NCCL has no name for uint8.
  return found == std::end(kTypes) ? Datatype{"", "Byte", 1} : *found;
}

struct Operation {
  uint64_t communicator;  // its ticket
  uint64_t launch;        // counts the communicator's kernels
  // From 1. Collectives count together; sends and recvs each apart, for each peer.
  int64_t sequence;
  int64_t entered_ns;
  uint64_t thread;  // the pthread_t that called NCCL
  uint64_t count;
  int32_t root_or_peer;
  int32_t channels;  // that will report on it; 0 if unknown
  Word function;
  Word datatype;
  Word algorithm;
  Word protocol;
};

// How many channels of an operation's kernel have begun and ended it. One word, so that a late
// report cannot be counted for the slot's next operation.
struct alignas(uint64_t) ChannelCounts {
  uint32_t ticket;  // its low half
  uint16_t begun;
  uint16_t ended;
};

struct OperationSlot {
  Published<Operation> operation;
  std::atomic<ChannelCounts> counts;
  std::atomic<int64_t> begun_ns;  // when the host noticed the first channel's start
  std::atomic<int64_t> ended_ns;  // and the last one's end
  std::atomic<uint64_t> first_gpu_ns;
  std::atomic<uint64_t> last_gpu_ns;
};

struct Communicator {
  uint64_t id;  // the same on all members
  int32_t size;
  int32_t position;
  std::array<char, 64> name;
};

struct CommunicatorSlot {
  enum State : int32_t { kUnused, kOpen, kClosed };

  // How far NCCL's reports on its kernels hold. It matches them to operations by a counter on the
  // host and one on the device, and once the host's falls behind it reports ends too early.
  enum Reports : int32_t { kExact, kEarly, kNone };

  std::atomic<State> state;
  std::atomic<Reports> reports;
  // Without reports, only members with a network hop are told of a CUDA graph's replays.
  std::atomic<int32_t> misnumbered;
  Published<Communicator> communicator;
  // It shows how far this member has come, when the ring has lost all its collectives.
  Published<Operation> last_collective;
};

// The time inside NCCL's API, where a rank may wait for its peers to connect before anything is
// launched.
struct ApiCallSlot {
  Published<Operation> first;  // of the calls in a group
  std::atomic<uint32_t> calls;
  std::atomic<uint32_t> launched;
  std::atomic<int64_t> blocking_since_ns;  // 0 once it has returned
};

// A ticket's slot is its remainder by the table's size.
struct Ring {
  static constexpr size_t kOperations = 8192;
  static constexpr size_t kCommunicators = 1024;
  static constexpr size_t kApiCalls = 256;

  // The last ones given out.
  std::atomic<uint64_t> operation_ticket;
  std::atomic<uint64_t> communicator_ticket;
  std::atomic<uint64_t> api_ticket;
  alignas(64) std::atomic<uint64_t> kernels_ended;

  alignas(64) std::array<OperationSlot, kOperations> operations;
  std::array<CommunicatorSlot, kCommunicators> communicators;
  std::array<ApiCallSlot, kApiCalls> api_calls;
};

static_assert(std::atomic<ChannelCounts>::is_always_lock_free);

}  // namespace hangscope::nccl
