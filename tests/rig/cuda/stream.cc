#include "tests/rig/cuda/stream.h"

#include <pthread.h>

#include <csignal>

#include "tests/rig/cuda/capture.h"
#include "tests/rig/cuda/hooks.h"
#include "tests/rig/switches.h"

namespace rig {
namespace {

std::atomic<Stream*> newest_stream = nullptr;

}  // namespace

std::unique_lock<std::mutex> DriverLock() {
  static std::mutex mutex;
  return TheSwitches().driver_lock ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

Stream& Stream::Of(Stream* handle) {
  static Stream* const default_stream = Create();
  return reinterpret_cast<uintptr_t>(handle) <= 2 ? *default_stream : *handle;
}

Stream* Stream::Create() {
  auto* stream = new Stream;
  while (!newest_stream.compare_exchange_weak(stream->older_, stream)) {
  }
  return stream;
}

void Stream::SynchronizeAll() {
  for (const Stream* stream = newest_stream; stream != nullptr; stream = stream->older_)
    stream->Synchronize();
}

void Stream::Push(Work work) {
  const auto has_room = [this] {
    const uint64_t finished = finished_;
    return pushed_ - finished < TheSwitches().queue_depth;
  };
  if (!has_room()) {
    const auto held = DriverLock();
    Spin(has_room);
  }
  const std::lock_guard lock(mutex_);
  // PyTorch makes 128 streams at once and uses a few, so the thread starts late.
  if (pushed_++ == 0) {
    pthread_t thread{};
    pthread_create(
        &thread, nullptr, [](void* stream) -> void* { static_cast<Stream*>(stream)->Run(); }, this);
  }
  queue_.push_back(std::move(work));
  on_push_.notify_one();
}

void Stream::Synchronize() const {
  Spin([this, pushed = pushed_.load()] { return finished_ >= pushed; });
}

void Stream::Run() {
  pthread_setname_np(pthread_self(), "standin-stream");
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (;; ++finished_) {
    std::unique_lock lock(mutex_);
    on_push_.wait(lock, [this] { return !queue_.empty(); });
    const Work work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
  }
}

void WaitForDevice(const std::function<bool()>& done) {
  Spin(done);
}

Error cuStreamCreate(Stream** stream, unsigned) {
  *stream = Stream::Create();
  return kSuccess;
}

Error cuStreamQuery(Stream* stream) {
  if (const Error error = CheckWaitFor(Stream::Of(stream))) return error;
  return Stream::Of(stream).IsIdle() ? kSuccess : kNotReady;
}

Error cuStreamSynchronize(Stream* stream) {
  if (const Error error = CheckWaitFor(Stream::Of(stream))) return error;
  Stream::Of(stream).Synchronize();
  return kSuccess;
}

Error cuCtxSynchronize() {
  if (const Error error = CheckWaitForDevice()) return error;
  Stream::SynchronizeAll();
  return kSuccess;
}

Error cuLaunchKernel(const Work& kernel, Stream* stream) {
  return Submit(Stream::Of(stream), [kernel] { return kernel; });
}

}  // namespace rig
