// The symbols by which NCCL and CUDA load us. No call fails: NCCL would then unload the plugin
// from under its other communicators.

#include <sys/statvfs.h>

#include "rank_agent/probe/gpu/nccl_recorder.h"
#include "rank_agent/probe/probe.h"

namespace hangscope::nccl {
namespace {

// A handle is a ticket and its kind, never a pointer: NCCL names an event as a parent long after it
// has stopped it, and stops none when it aborts.
enum class Kind : uintptr_t { kApiGroup = 0, kApiCall = 1, kOperation = 2, kChannel = 3 };

void* HandleOf(Kind kind, uint64_t ticket) {
  return std::bit_cast<void*>(ticket == 0 ? 0 : ticket << 2 | static_cast<uintptr_t>(kind));
}

// 0 if it is of another kind.
uint64_t TicketOf(Kind kind, void* handle) {
  const auto bits = std::bit_cast<uintptr_t>(handle);
  return static_cast<Kind>(bits & 3) == kind ? bits >> 2 : 0;
}

// The context of a communicator that is not recorded. With a null one NCCL would skip Finalize.
Member unrecorded;

bool IsSet(const char* name, std::string_view wanted) {
  const char* value = std::getenv(name);
  return value != nullptr && value == wanted;
}

// To report on kernels NCCL takes 34 MB of /dev/shm for each rank and communicator, and crashes if
// it cannot. Decided once, since a change of the mask can leave NCCL waiting for a report.
bool KernelsAreSafeToAskFor() {
  constexpr uint64_t kLeastFreeBytes = uint64_t{4} << 30;
  static const bool safe = [] {
    if (IsSet("HANGSCOPE_NCCL_KERNELS", "0")) return false;
    struct statvfs shm {};
    return HasReworkedReports() || IsSet("HANGSCOPE_NCCL_KERNELS", "1") ||
           (statvfs("/dev/shm", &shm) == 0 && shm.f_bavail * shm.f_frsize >= kLeastFreeBytes);
  }();
  return safe;
}

int Init(void** context, int* mask, int events, uint64_t id, const char* name, int size, int rank) {
  *context = &unrecorded;
  try {
    if (auto member = Open(id, name, size, rank, (events & kKernelChannel) != 0)) {
      *context = member.release();
      __atomic_store_n(mask, events, __ATOMIC_RELAXED);  // All communicators share it.
    }
  } catch (const std::exception&) {
    // The job goes on without records.
  }
  return 0;
}

constexpr int kEventsOfV4 = kGroup | kColl | kP2p;
constexpr int kEventsOfV5 = kEventsOfV4 | kGroupApi | kCollApi | kP2pApi;

// In NCCL 2.27, reports on kernels can make an all-to-all fail (NCCL's issue 2039).
int InitV4(void** context, int* mask, const char* name, uint64_t id, int, int size, int rank,
           void*) {
  return Init(context, mask, kEventsOfV4, id, name, size, rank);
}

int InitV5(void** context, uint64_t id, int* mask, const char* name, int, int size, int rank,
           void*) {
  return Init(context, mask, kEventsOfV5 | (KernelsAreSafeToAskFor() ? kKernelChannel : 0), id,
              name, size, rank);
}

// From 2.29 the device reports on no broadcast unless this is off. The host could then wait for
// such a report for ever, and ncclCommDestroy with it.
int InitV6(void** context, uint64_t id, int* mask, const char* name, int nodes, int size, int rank,
           void* logger) {
  if (IsSet(kFusedBroadcasts, "0"))
    return InitV5(context, id, mask, name, nodes, size, rank, logger);
  return Init(context, mask, kEventsOfV5, id, name, size, rank);
}

template <typename Type>
void* Begin(Member& member, const Descriptor<Type>& event) {
  // In v4 an operation's parent is its launch, whose handle is null.
  const uint64_t api_call = TicketOf(Kind::kApiCall, event.parent);
  switch (static_cast<uint64_t>(event.type)) {
    case kGroup:
      ++member.launches;
      return nullptr;
    case kColl:
      return HandleOf(Kind::kOperation, AddCollective(member, event.coll, api_call));
    case kP2p:
      return HandleOf(Kind::kOperation, AddTransfer(member, event.p2p, api_call));
    case kGroupApi:
      return HandleOf(Kind::kApiGroup, BeginApiGroup(event.group_api));
    case kCollApi:
    case kP2pApi: {
      const uint64_t group = TicketOf(Kind::kApiGroup, event.parent);
      AddApiCall(group, member,
                 static_cast<uint64_t>(event.type) == kCollApi ? &event.coll_api : nullptr);
      return HandleOf(Kind::kApiCall, group);
    }
    default:
      return nullptr;
  }
}

template <typename Type>
int StartEvent(void* context, void** handle, Descriptor<Type>* event) {
  *handle = nullptr;
  // The proxy thread's context may be one that has been finalized.
  if (event->type == kKernelChannel) {
    const uint64_t ticket = TicketOf(Kind::kOperation, event->parent);
    if (ticket != 0) BeginChannel(ticket, event->kernel.gpu_ns);
    *handle = HandleOf(Kind::kChannel, ticket);
  } else if (context != nullptr && context != &unrecorded) {
    *handle = Begin(*static_cast<Member*>(context), *event);
  }
  return 0;
}

int StopEvent(void* handle) {
  if (const uint64_t group = TicketOf(Kind::kApiGroup, handle)) EndApiGroup(group);
  return 0;
}

int RecordEventState(void* handle, int state, const uint64_t* gpu_ns) {
  const uint64_t channel = TicketOf(Kind::kChannel, handle);
  const uint64_t group = TicketOf(Kind::kApiGroup, handle);
  if (state == kKernelChannelStop && channel != 0) EndChannel(channel, gpu_ns ? *gpu_ns : 0);
  if (state == kGroupEndApiStart && group != 0) BlockInApi(group);
  return 0;
}

int Finalize(void* context) {
  if (context == nullptr || context == &unrecorded) return 0;
  const std::unique_ptr<Member> member(static_cast<Member*>(context));
  Close(*member);
  return 0;
}

constexpr ProfilerV4 kV4 = {"hangscope", InitV4, StartEvent, StopEvent, RecordEventState, Finalize};
constexpr ProfilerV5 kV5 = {"hangscope", InitV5, StartEvent, StopEvent, RecordEventState, Finalize};
// v6 only adds events that we do not ask for.
constexpr ProfilerV5 kV6 = {"hangscope", InitV6, StartEvent, StopEvent, RecordEventState, Finalize};

}  // namespace
}  // namespace hangscope::nccl

// NOLINTBEGIN(readability-identifier-naming): NCCL's names
extern "C" {
hangscope::nccl::ProfilerV4 ncclProfiler_v4 = hangscope::nccl::kV4;
hangscope::nccl::ProfilerV5 ncclProfiler_v5 = hangscope::nccl::kV5;
hangscope::nccl::ProfilerV5 ncclProfiler_v6 = hangscope::nccl::kV6;
}
// NOLINTEND(readability-identifier-naming)

// The CUDA driver calls this in the library that CUDA_INJECTION64_PATH names.
extern "C" int InitializeInjection() {
  try {
    hangscope::probe::Probe::Connected();
  } catch (const std::exception&) {
    // The job goes on without a probe.
  }
  return 1;
}
