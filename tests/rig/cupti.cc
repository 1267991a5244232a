#include "tests/rig/cupti.h"

#include <cupti.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

namespace {

// The newest, so that the probe's older declarations are read against them.
#if CUPTI_API_VERSION >= 130100
using Kernel = CUpti_ActivityKernel11;
#elif CUPTI_API_VERSION >= 130000
using Kernel = CUpti_ActivityKernel10;
#else
using Kernel = CUpti_ActivityKernel9;
#endif
#if CUPTI_API_VERSION >= 26
using Copy = CUpti_ActivityMemcpy6;
#else
using Copy = CUpti_ActivityMemcpy5;
#endif

struct Buffer {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  size_t filled = 0;
  bool incomplete = false;
};

std::recursive_mutex mutex;
CUpti_CallbackFunc subscriber = nullptr;
CUpti_TimestampCallbackFunc now = nullptr;
CUpti_BuffersCallbackRequestFunc request_buffer = nullptr;
CUpti_BuffersCallbackCompleteFunc complete_buffer = nullptr;
CUpti_ActivityThreadIdType thread_ids = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
std::set<CUpti_ActivityKind> enabled;
std::map<pid_t, Buffer> buffers;
uint32_t correlation = 0;
size_t dropped = 0;

void HandOver(Buffer& buffer) {
  if (buffer.bytes != nullptr)
    complete_buffer(nullptr, 0, buffer.bytes, buffer.size, buffer.filled);
  buffer = {};
}

template <typename Record>
void Append(CUpti_ActivityKind kind, Record record, uint64_t start, uint64_t end) {
  if (!enabled.contains(kind)) return;
  record.kind = kind;
  record.correlationId = correlation;
  record.start = start;
  record.end = end;
  Buffer& buffer = buffers[gettid()];
  if (buffer.filled + sizeof(record) > buffer.size) {
    HandOver(buffer);
    size_t most_records = 0;
    request_buffer(&buffer.bytes, &buffer.size, &most_records);
    buffer.size = std::min<size_t>(buffer.size, 16 << 10);  // So that some fill up.
  }
  std::memcpy(buffer.bytes + buffer.filled, &record, sizeof(record));
  buffer.filled += sizeof(record);
  buffer.incomplete |= end == 0;
}

void AppendCall(CUpti_CallbackId id, uint64_t time) {
  ++correlation;
  CUpti_ActivityAPI call{};
  call.cbid = id;
  call.threadId = thread_ids == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? gettid() : 1;
  Append(CUPTI_ACTIVITY_KIND_RUNTIME, call, time, time + 5'000);
}

CUptiResult Locked(const auto& act) {
  const std::lock_guard lock(mutex);
  act();
  return CUPTI_SUCCESS;
}

}  // namespace

bool IsRecording() {
  const std::lock_guard lock(mutex);
  return enabled.contains(CUPTI_ACTIVITY_KIND_DRIVER);
}

void LaunchKernel(const char* name, uint32_t stream, bool endless) {
  const std::lock_guard lock(mutex);
  if (enabled.empty()) return;
  const uint64_t time = now();
  AppendCall(CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, time - 10'000);
  AppendCall(CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, time);
  Kernel kernel{};
  kernel.name = name;
  kernel.deviceId = 3;
  kernel.streamId = stream;
  Append(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel, endless ? 0 : time + 20'000,
         endless ? 0 : time + 1'020'000);
  dropped += endless ? 1 : 0;
  if (endless) return;
  AppendCall(CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020, time + 10'000);
  Copy copy{};
  copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  copy.bytes = 4096;
  copy.deviceId = 3;
  copy.streamId = stream;
  Append(CUPTI_ACTIVITY_KIND_MEMCPY, copy, time + 1'030'000, time + 1'040'000);
  AppendCall(CUPTI_RUNTIME_TRACE_CBID_cudaMemsetAsync_v3020, time + 20'000);
  CUpti_ActivityMemset4 memset{};
  memset.bytes = 64;
  memset.deviceId = 3;
  memset.streamId = stream;
  Append(CUPTI_ACTIVITY_KIND_MEMSET, memset, time + 1'050'000, time + 1'060'000);
}

// NOLINTBEGIN(readability-identifier-naming): CUPTI's names
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
  const std::lock_guard lock(mutex);
  if (subscriber != nullptr || getenv("OTHER_SUBSCRIBER") != nullptr)
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  subscriber = callback;
  dprintf(STDOUT_FILENO, "SUBSCRIBED\n");
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  return Locked([] {
    subscriber = nullptr;
    dprintf(STDOUT_FILENO, "RELEASED with %zu kinds on and thread ids %d\n", enabled.size(),
            thread_ids);
  });
}

extern "C" CUptiResult cuptiIsTracingSessionRunning(uint8_t* running) {
  return Locked([&] { *running = request_buffer != nullptr || getenv("OTHER_USER") != nullptr; });
}

CUptiResult cuptiFinalize() {
  return Locked([] { dprintf(STDOUT_FILENO, "FINALIZED\n"); });
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  return Locked([&] { *type = thread_ids; });
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  return Locked([&] { thread_ids = type; });
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  return Locked([&] { now = clock; });
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  return Locked([&] { request_buffer = request, complete_buffer = complete; });
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return Locked([&] { enabled.insert(kind); });
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return Locked([&] { enabled.erase(kind); });
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  return Locked([&] {
    static uint8_t another_tools[64];
    if (getenv("OTHER_BUFFER") != nullptr)
      complete_buffer(nullptr, 0, another_tools, sizeof(another_tools), sizeof(another_tools));
    for (auto& [thread, buffer] : buffers) {
      if (!buffer.incomplete || flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) HandOver(buffer);
    }
  });
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) {
  return Locked([&] { *count = dropped, dropped = 0; });
}
// NOLINTEND(readability-identifier-naming)
