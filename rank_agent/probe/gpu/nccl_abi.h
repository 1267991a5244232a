// What we use of NCCL's profiler interface, whose headers NCCL does not install. The layouts are
// those of its src/include/plugin/profiler/profiler_v{4,5,6}.h.
// They follow NCCL 2.27 to 2.30. Later releases, up to 2.32 at least, still look for v6.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hangscope::nccl {

inline constexpr char kFusedBroadcasts[] = "NCCL_ALLGATHERV_ENABLE";

enum EventType : int {
  kGroup = 1 << 0,  // one kernel launch
  kColl = 1 << 1,
  kP2p = 1 << 2,
  kKernelChannel = 1 << 6,
  kGroupApi = 1 << 8,  // from v5, as are the next two
  kCollApi = 1 << 9,
  kP2pApi = 1 << 10,
};

enum EventState : int { kKernelChannelStop = 22, kGroupEndApiStart = 24 };

struct Coll {
  uint64_t sequence;
  const char* function;
  const void* send_buffer;
  void* receive_buffer;
  size_t count;
  int root;
  const char* datatype;
  uint8_t channels;
  uint8_t warps;
  const char* algorithm;
  const char* protocol;
};

struct P2p {
  const char* function;
  void* buffer;
  const char* datatype;
  size_t count;
  int peer;
  uint8_t channels;
};

struct KernelChannel {
  uint8_t channel;
  uint64_t gpu_ns;
};

struct GroupApi {
  bool graph_captured;
  int depth;
};

// P2pApi begins with the same three members.
struct CollApi {
  const char* function;
  size_t count;
  const char* datatype;
  int root;
};

// `Type` is uint8_t in v4, and uint64_t later. NCCL's union is larger than ours.
template <typename Type>
struct Descriptor {
  Type type;
  void* parent;
  int rank;
  union {
    Coll coll;
    P2p p2p;
    KernelChannel kernel;
    GroupApi group_api;
    CollApi coll_api;
  };
};

// Each function returns 0 for success.
template <typename Init, typename Type>
struct Profiler {
  const char* name;
  Init* init;
  int (*start_event)(void* context, void** handle, Descriptor<Type>* descriptor);
  int (*stop_event)(void* handle);
  int (*record_event_state)(void* handle, int state, const uint64_t* gpu_ns);
  int (*finalize)(void* context);
};

using ProfilerV4 = Profiler<int(void** context, int* mask, const char* name, uint64_t id, int nodes,
                                int size, int rank, void* logger),
                            uint8_t>;
using ProfilerV5 = Profiler<int(void** context, uint64_t id, int* mask, const char* name, int nodes,
                                int size, int rank, void* logger),
                            uint64_t>;

}  // namespace hangscope::nccl
