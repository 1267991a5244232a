// Events. A wait means the record that was the latest when it was queued, and an event that was
// never recorded is complete.
#include <string>

#include "tests/rig/cuda/capture.h"
#include "tests/rig/cuda/stream.h"
#include "tests/rig/switches.h"

namespace rig {
namespace {

struct Record {
  CapturePoint point;
  std::atomic<int64_t> reached_ns = 0;
};

std::mutex mutex;

}  // namespace

// Never freed, so that no later event can hide the use of a destroyed one.
struct Event {
  std::shared_ptr<Record> latest;
  bool destroyed = false;
};

namespace {

void CrashIfDestroyed(const Event* event) {
  static int* volatile nowhere = nullptr;
  if (event->destroyed) *nowhere = 0;
}

std::shared_ptr<Record> Latest(const Event* event) {
  const std::lock_guard lock(mutex);
  CrashIfDestroyed(event);
  return event->latest;
}

std::shared_ptr<Record> Renew(Event* event, const CapturePoint& point) {
  const std::lock_guard lock(mutex);
  CrashIfDestroyed(event);
  return event->latest = std::make_shared<Record>(point);
}

bool IsReached(const std::shared_ptr<Record>& record) {
  return !record || record->reached_ns != 0;
}

Error CheckWaitFor(const std::shared_ptr<Record>& record) {
  return record ? CheckWaitFor(record->point) : CheckUnsafeCall();
}

}  // namespace

Error cuEventCreate(Event** event, unsigned) {
  *event = new Event;
  return kSuccess;
}

Error cuEventDestroy_v2(Event* event) {
  const std::lock_guard lock(mutex);
  CrashIfDestroyed(event);
  *event = {.destroyed = true};
  return kSuccess;
}

Error cuEventRecordWithFlags(Event* event, Stream* stream, unsigned flags) {
  if (const auto point = PointOf(Stream::Of(stream)); point.capture && flags != kExternal) {
    Renew(event, point);
    return kSuccess;
  }
  return Submit(Stream::Of(stream), [event]() -> Work {
    return [record = Renew(event, {})] {
      record->reached_ns = std::chrono::steady_clock::now().time_since_epoch().count();
    };
  });
}

Error cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  if (flags != kExternal) {
    const auto record = Latest(event);
    if (!record) return kSuccess;
    const Error error = Follow(Stream::Of(stream), record->point);
    if (error != kSuccess || record->point.capture || IsReached(record)) return error;
  }
  return Submit(Stream::Of(stream), [event]() -> Work {
    return [record = Latest(event)] { Doze([&] { return IsReached(record); }); };
  });
}

Error cuEventQuery(Event* event) {
  if (TheSwitches().faults && access(("fault-" + std::to_string(getpid())).c_str(), F_OK) == 0)
    return kIllegalAddress;
  const auto held = DriverLock();
  const auto record = Latest(event);
  if (const Error error = CheckWaitFor(record)) return error;
  return IsReached(record) ? kSuccess : kNotReady;
}

Error cuEventSynchronize(Event* event) {
  const auto record = Latest(event);
  if (const Error error = CheckWaitFor(record)) return error;
  Spin([&] { return IsReached(record); });
  return kSuccess;
}

Error cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end) {
  const auto held = DriverLock();
  const auto first = Latest(start);
  const auto last = Latest(end);
  for (const auto& record : {first, last}) {
    if (!record) return kInvalidHandle;
    if (const Error error = CheckWaitFor(record)) return error;
    if (!IsReached(record)) return kNotReady;
  }
  *milliseconds = static_cast<float>(last->reached_ns - first->reached_ns) / 1e6F;
  return kSuccess;
}

}  // namespace rig
