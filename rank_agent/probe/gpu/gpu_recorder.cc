#include "rank_agent/probe/gpu/gpu_recorder.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <thread>

#include "rank_agent/ipc/rows.h"
#include "rank_agent/probe/cuda_guest.h"
#include "rank_agent/probe/gpu/activity_log.h"
#include "rank_agent/probe/handler_service.h"

namespace hangscope::probe {
namespace {

using namespace std::chrono_literals;

constexpr size_t kBufferBytes = 1 << 20;
constexpr size_t kMostBuffers = 128;
// An API version. Before CUDA 12.9, CUPTI could crash when it was refused a buffer.
constexpr uint32_t kFirstToAcceptRefusal = 27;

// Not KERNEL, which would run the job's kernels one by one.
constexpr CUpti_ActivityKind kKinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,           CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_RUNTIME,           CUPTI_ACTIVITY_KIND_DRIVER};

std::atomic<bool> recording = false;
std::atomic<bool> wanted_by_another = false;
std::atomic<bool> torch_profiler_has_run = false;

// Those that CUPTI has of ours. It may also hand us another tool's, which we must leave alone.
class Buffers {
 public:
  uint8_t* Lend() noexcept try {
    Memory memory(static_cast<uint8_t*>(std::calloc(kBufferBytes, 1)));
    uint8_t* const buffer = memory.get();
    const std::lock_guard lock(mutex_);
    if (buffer != nullptr) lent_.push_back(std::move(memory));
    return buffer;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }

  bool IsOurs(const uint8_t* buffer) {
    const std::lock_guard lock(mutex_);
    return std::ranges::count(lent_, buffer, &Memory::get) > 0;
  }

  void Free(const uint8_t* buffer) {
    const std::lock_guard lock(mutex_);
    std::erase_if(lent_, [&](const Memory& memory) { return memory.get() == buffer; });
  }

  size_t Count() {
    const std::lock_guard lock(mutex_);
    return lent_.size();
  }

 private:
  struct Freeing {
    void operator()(uint8_t* buffer) const { std::free(buffer); }
  };
  using Memory = std::unique_ptr<uint8_t, Freeing>;

  std::mutex mutex_;
  std::vector<Memory> lent_;
};

// What CUPTI's callbacks need, which get no argument for it. Never destroyed, as they may be late.
struct Shared {
  const Cupti cupti;
  ActivityLog log;
  std::atomic<uint32_t> version = 0;
  Buffers buffers;
  bool used_before = false;
};

Shared& TheShared() {
  static Shared& shared = *new Shared;
  return shared;
}

void CUPTIAPI GiveBuffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  Shared& shared = TheShared();
  // An older CUPTI gets one regardless, until the recording sees this and ends.
  const bool refuse =
      shared.buffers.Count() >= kMostBuffers && shared.version >= kFirstToAcceptRefusal;
  *buffer = refuse ? nullptr : shared.buffers.Lend();
  *size = *buffer == nullptr ? 0 : kBufferBytes;
  *most_records = 0;
}

void CUPTIAPI TakeBuffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t,
                         size_t filled) {
  Shared& shared = TheShared();
  if (!shared.buffers.IsOurs(buffer)) return;
  size_t dropped = 0;
  shared.cupti.dropped_records(context, stream, &dropped);
  try {
    if (recording) shared.log.AddBuffer(shared.cupti, buffer, filled);
  } catch (const std::bad_alloc&) {
    ++dropped;
  }
  shared.log.AddDropped(dropped);
  shared.buffers.Free(buffer);
}

// CUPTI's one subscription, and all that we switch on under it. It never calls cuptiFinalize, which
// is safe only while no other thread launches work, and we cannot stop the job's.
class Subscription {
 public:
  explicit Subscription(Shared& shared) : shared_(shared), cupti_(shared.cupti) {
    cupti_.Check(cupti_.subscribe(&subscriber_, Ignore, nullptr), "start");
    cupti_.get_thread_id_type(&thread_ids_);
  }

  Subscription(const Subscription&) = delete;

  ~Subscription() {
    Disable();
    if (shared_.buffers.Count() > 0) cupti_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    cupti_.set_thread_id_type(thread_ids_);
    cupti_.unsubscribe(subscriber_);
  }

  void Enable() {
    cupti_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    // An earlier tool may have left a clock of its own.
    cupti_.Check(cupti_.register_clock([] { return static_cast<uint64_t>(WallNs()); }),
                 "take our clock");
    cupti_.Check(cupti_.register_buffers(GiveBuffer, TakeBuffer), "take our buffers");
    for (const CUpti_ActivityKind kind : kKinds) cupti_.Check(cupti_.enable(kind), "record");
  }

  // Gives the work that is still queued a moment to end. No call here waits for the device.
  void Drain() {
    Disable();
    for (int naps = 0; naps < 20 && !wanted_by_another; ++naps) {
      std::this_thread::sleep_for(50ms);
      cupti_.flush(0);
      if (shared_.buffers.Count() == 0) break;
    }
    size_t dropped = 0;
    cupti_.dropped_records(nullptr, 0, &dropped);
    shared_.log.AddDropped(dropped);
  }

 private:
  void Disable() const {
    for (const CUpti_ActivityKind kind : kKinds) cupti_.disable(kind);
  }

  static void CUPTIAPI Ignore(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}

  Shared& shared_;
  const Cupti& cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  CUpti_ActivityThreadIdType thread_ids_ = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
};

// Some tools record without subscribing, and would lose their callbacks to ours.
void RefuseIfAnotherToolHasRun(Shared& shared) {
  if (torch_profiler_has_run)
    throw std::runtime_error(
        "torch.profiler keeps CUPTI once it has run; --torch records kernels too");
  if (IsLoaded("nvrx_cupti_module"))
    throw std::runtime_error("the straggler detector of nvidia-resiliency-ext uses CUPTI");
  // Once we have used it, it says yes for our own sake.
  if (!shared.used_before && shared.cupti.HasUser())
    throw std::runtime_error("another tool in the process has started CUPTI");
  shared.used_before = true;
}

GpuTotals Record(hangscope_request& request, Shared& shared) {
  RefuseIfAnotherToolHasRun(shared);
  uint32_t version = 0;
  shared.cupti.get_version(&version);
  shared.version = version;
  const CudaGuest guest;
  Subscription subscription(shared);
  subscription.Enable();
  const auto full = [&] { return shared.log.Full() || shared.buffers.Count() >= kMostBuffers; };
  request.WaitForEnd([&] { return full() || wanted_by_another; });
  const GpuTotals totals{.ended_ns = WallNs(),
                         .ending = wanted_by_another ? GpuTotals::kGaveWay
                                   : full()          ? GpuTotals::kFull
                                                     : GpuTotals::kOnTime};
  subscription.Drain();
  return totals;
}

}  // namespace

void RecordGpu(hangscope_request* request, void*) {
  Shared& shared = TheShared();
  if (recording.exchange(true)) return hangscope_fail(request, "another request is using CUPTI");
  wanted_by_another = false;
  std::string reply;
  try {
    reply = shared.log.Take(Record(*request, shared));
  } catch (const std::exception& error) {
    hangscope_fail(request, error.what());
    shared.log.Take({});
  }
  recording = false;
  if (!reply.empty()) hangscope_reply(request, reply.data(), reply.size());
}

void GiveUpCupti() {
  torch_profiler_has_run = true;
  for (int naps = 0; recording && naps < 1000; ++naps) {
    wanted_by_another = true;
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace hangscope::probe
