// libnccl.so.2: groups, launches and the exported calls.
//
// From enqueue.cc and group.cc of NCCL 2.30: the order and the threads of the plugin's events; that
// all-to-all and gather are transfers; that a lone rank's or an empty collective has no events; and
// that within one node a replay has none unless the plugin asks for kernels. Assumed: a group is
// one kernel for each communicator, on its first stream, with at most two channels. A communicator
// that should not block does, and none ever reports an error of its own.
#include <utility>

#include "tests/rig/nccl/kernel.h"
#include "tests/rig/switches.h"

namespace rig {
namespace {

enum Result : int { kDone = 0, kCudaFailed = 1, kSystemFailed = 2 };

// The start of ncclConfig_t.
struct Config {
  char other_fields[48];
  const char* name;
};

struct Group {
  std::vector<Kernel> kernels;
  const Profiler* profiler = nullptr;  // of its first call
  void* event = nullptr;
};

thread_local int group_depth;
thread_local Group group;

const char* NameIn(const Config* config) {
  return config != nullptr ? config->name : nullptr;
}

bool IsCaptured(Stream* stream) {
  CaptureStatus status{};
  cuStreamGetCaptureInfo_v3(stream, &status, nullptr, nullptr, nullptr, nullptr, nullptr);
  return status != CaptureStatus::kNone;
}

Error LaunchAfter(Event* last, const Work& work, Stream* stream) {
  const unsigned flags = IsCaptured(stream) ? kExternal : 0;
  if (const Error error = cuStreamWaitEvent(stream, last, flags)) return error;
  if (const Error error = cuLaunchKernel(work, stream)) return error;
  return cuEventRecordWithFlags(last, stream, flags);
}

Error Launch(const Kernel& kernel) {
  Communicator& communicator = *kernel.communicator;
  const bool captured = IsCaptured(kernel.stream);
  const Work enqueue = [=] { kernel.communicator->proxy.Enqueue(kernel.calls, captured); };
  // Behind a replay that has yet to tell the proxy, a plain launch needs a host node too.
  const bool by_host_node = communicator.profiler.WantsKernels() &&
                            (captured || (communicator.graph_token.use_count() > 1 &&
                                          cuEventQuery(communicator.last_host_node) == kNotReady));
  if (by_host_node) {
    Stream* stream = captured ? kernel.stream : communicator.host_stream;
    if (const Error error = LaunchAfter(communicator.last_host_node, enqueue, stream)) return error;
    if (!captured) cuStreamWaitEvent(kernel.stream, communicator.last_host_node, 0);
  }
  const Work run = [kernel, token = captured ? communicator.graph_token : nullptr] {
    kernel.Run();
  };
  if (const Error error = LaunchAfter(communicator.last_kernel, run, kernel.stream)) return error;
  if (!by_host_node && !captured) enqueue();
  return kSuccess;
}

Result LaunchUnlessGrouped() {
  if (group_depth > 0 || group.kernels.empty()) return kDone;
  const Group closed = std::exchange(group, {});
  closed.profiler->CloseGroup(closed.event);
  for (const Kernel& kernel : closed.kernels) kernel.communicator->Connect(kernel.calls);
  Result result = kDone;
  for (const Kernel& kernel : closed.kernels)
    if (Launch(kernel) != kSuccess) result = kCudaFailed;
  closed.profiler->Stop(closed.event);
  return result;
}

void Add(Call call, const Buffers& buffers, Communicator* communicator, Stream* stream) {
  if (call.IsTransfer() && call.Bytes() <= 4096) call.channels = 1;
  const bool captured = IsCaptured(stream);
  if (group.kernels.empty()) {
    group.profiler = &communicator->profiler;
    group.event = group.profiler->OpenGroup(captured);
  }
  communicator->profiler.AddCall(group.event, call, captured);
  Kernel* kernel = nullptr;
  for (Kernel& one : group.kernels)
    if (one.communicator == communicator) kernel = &one;
  if (kernel == nullptr) kernel = &group.kernels.emplace_back(Kernel{communicator, stream});
  kernel->calls.push_back(call);
  kernel->buffers.push_back(buffers);
}

Result Submit(const Call& call, const Buffers& buffers, Communicator* on, Stream* stream) {
  if (!call.IsTransfer() && (on->size == 1 || call.count == 0)) {
    const Error error = cuMemcpyAsync(buffers.output, buffers.input, call.Bytes(), stream);
    return error == kSuccess ? kDone : kCudaFailed;
  }
  Add(call, buffers, on, stream);
  return LaunchUnlessGrouped();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL's names
extern "C" {

Result ncclGetVersion(int* version) {
  *version = TheSwitches().nccl_version;
  return kDone;
}
const char* ncclGetErrorString(Result result) {
  return result == kCudaFailed ? "a call to CUDA failed" : "the stand-in for NCCL cannot do this";
}
const char* ncclGetLastError() {
  return "";
}
Result ncclCommGetAsyncError(Communicator*, Result* error) {
  return *error = kDone;
}
Result ncclCommCount(Communicator* communicator, int* size) {
  *size = communicator->size;
  return kDone;
}
Result ncclCommUserRank(Communicator* communicator, int* rank) {
  *rank = communicator->rank;
  return kDone;
}

Result ncclGetUniqueId(UniqueId* id) {
  *id = UniqueId::Create();
  return kDone;
}
Result ncclCommInitRankConfig(Communicator** made, int size, UniqueId id, int rank,
                              const Config* config) {
  *made = Communicator::Join(id, NameIn(config), size, rank);
  return *made != nullptr ? kDone : kSystemFailed;
}
Result ncclCommInitRank(Communicator** made, int size, UniqueId id, int rank) {
  return ncclCommInitRankConfig(made, size, id, rank, nullptr);
}
Result ncclCommSplit(Communicator* parent, int colour, int key, Communicator** made,
                     const Config* config) {
  *made = parent->Split(colour, key, NameIn(config));
  return *made != nullptr || colour < 0 ? kDone : kSystemFailed;
}
// The watchdog aborts a second time, with a null communicator.
Result ncclCommAbort(Communicator* communicator) {
  if (communicator != nullptr) communicator->Abort();
  return kDone;
}
Result ncclCommFinalize(Communicator* communicator) {
  if (communicator != nullptr) communicator->Finalize();
  return kDone;
}
Result ncclCommDestroy(Communicator* communicator) {
  if (communicator != nullptr) communicator->Destroy();
  return kDone;
}
Result ncclCommRegister(Communicator*, void* buffer, size_t, void** handle) {
  *handle = buffer;
  return kDone;
}
Result ncclCommDeregister() {
  return kDone;
}

Result ncclGroupStart() {
  ++group_depth;
  return kDone;
}
Result ncclGroupEnd() {
  --group_depth;
  return LaunchUnlessGrouped();
}

Result ncclAllReduce(const void* in, void* out, size_t count, int type, int reduction,
                     Communicator* on, Stream* stream) {
  return Submit({"AllReduce", count, 0, type}, {in, out, reduction}, on, stream);
}
Result ncclReduce(const void* in, void* out, size_t count, int type, int reduction, int root,
                  Communicator* on, Stream* stream) {
  return Submit({"Reduce", count, root, type}, {in, out, reduction}, on, stream);
}
Result ncclReduceScatter(const void* in, void* out, size_t count, int type, int reduction,
                         Communicator* on, Stream* stream) {
  return Submit({"ReduceScatter", count, 0, type}, {in, out, reduction}, on, stream);
}
Result ncclAllGather(const void* in, void* out, size_t count, int type, Communicator* on,
                     Stream* stream) {
  return Submit({"AllGather", count, 0, type}, {in, out}, on, stream);
}
Result ncclBroadcast(const void* in, void* out, size_t count, int type, int root, Communicator* on,
                     Stream* stream) {
  return Submit({"Broadcast", count, root, type}, {in, out}, on, stream);
}
Result ncclBcast(void* data, size_t count, int type, int root, Communicator* on, Stream* stream) {
  return Submit({"Broadcast", count, root, type}, {data, data}, on, stream);
}
Result ncclSend(const void* in, size_t count, int type, int to, Communicator* on, Stream* stream) {
  return Submit({"Send", count, to, type}, {in, nullptr}, on, stream);
}
Result ncclRecv(void* out, size_t count, int type, int from, Communicator* on, Stream* stream) {
  return Submit({"Recv", count, from, type}, {nullptr, out}, on, stream);
}
Result ncclAlltoAll(const char* in, char* out, size_t count, int type, Communicator* on,
                    Stream* stream) {
  for (int peer = 0; peer < on->size; ++peer) {
    const Call send{"Send", count, peer, type};
    Add(send, {in + peer * send.Bytes(), nullptr}, on, stream);
    Add({"Recv", count, peer, type}, {nullptr, out + peer * send.Bytes()}, on, stream);
  }
  return LaunchUnlessGrouped();
}
Result ncclGather(const void* in, char* out, size_t count, int type, int root, Communicator* on,
                  Stream* stream) {
  const Call send{"Send", count, root, type};
  Add(send, {in, nullptr}, on, stream);
  for (int peer = 0; on->rank == root && peer < on->size; ++peer)
    Add({"Recv", count, peer, type}, {nullptr, out + peer * send.Bytes()}, on, stream);
  return LaunchUnlessGrouped();
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace rig
