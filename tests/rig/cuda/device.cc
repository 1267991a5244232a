// The driver's start, its devices and their memory.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "tests/rig/cuda/capture.h"
#include "tests/rig/cuda/hooks.h"
#include "tests/rig/cuda/stream.h"
#include "tests/rig/switches.h"

namespace rig {
namespace {

struct Block {
  size_t bytes;
  Memory kind;
};

std::atomic<bool> initialized = false;
std::atomic<uint64_t> active_devices = 0;  // a bit for each
int the_context;
std::mutex mutex;
auto& blocks = *new std::map<const char*, Block>;

Error Allocate(void** pointer, size_t bytes, Memory kind) {
  if (const Error error = CheckUnsafeCall()) return error;
  *pointer = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*pointer == MAP_FAILED) return kOutOfMemory;
  const std::lock_guard lock(mutex);
  blocks[static_cast<char*>(*pointer)] = {bytes + 1, kind};
  return kSuccess;
}

Memory KindOf(const void* pointer) {
  const auto* address = static_cast<const char*>(pointer);
  const std::lock_guard lock(mutex);
  const auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return Memory::kPageable;
  const auto& [start, block] = *std::prev(after);
  return address < start + block.bytes ? block.kind : Memory::kPageable;
}

}  // namespace

Error cuInit(unsigned) {
  const char* injected = std::getenv("CUDA_INJECTION64_PATH");
  if (initialized.exchange(true) || injected == nullptr) return kSuccess;
  if (void* library = dlopen(injected, RTLD_NOW))
    if (void* start = dlsym(library, "InitializeInjection")) reinterpret_cast<int (*)()>(start)();
  return kSuccess;
}

Error cuDeviceGetCount(int* count) {
  *count = TheSwitches().devices;
  return initialized ? kSuccess : kNotInitialized;
}

Error cuDevicePrimaryCtxRetain(void** context, int device) {
  active_devices |= uint64_t{1} << device;
  *context = &the_context;
  return kSuccess;
}

Error cuGetErrorString(Error error, const char** text) {
  *text = error == kIllegalAddress       ? "an illegal memory access was encountered"
          : error == kCapturedEvent      ? "the event was last recorded in a capture"
          : error == kCaptureInvalidated ? "an earlier error invalidated the capture"
          : error >= kCaptureUnsupported ? "not permitted during a capture"
                                         : "the stand-in for CUDA cannot do this";
  return kSuccess;
}

Error cuMemAlloc_v2(void** pointer, size_t bytes) {
  return Allocate(pointer, bytes, Memory::kDevice);
}

Error cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return Allocate(pointer, bytes, Memory::kPinned);
}

Error cuMemFree_v2(void* pointer) {
  if (pointer == nullptr) return kSuccess;
  if (const Error error = CheckUnsafeCall()) return error;
  Stream::SynchronizeAll();
  const std::lock_guard lock(mutex);
  const auto block = blocks.extract(static_cast<char*>(pointer));
  return block && munmap(pointer, block.mapped().bytes) == 0 ? kSuccess : kInvalidValue;
}

Error cuPointerGetAttribute(Memory* kind, int, const void* pointer) {
  *kind = KindOf(pointer);
  return kSuccess;
}

// Pageable memory is read or written before the call returns.
Error cuMemcpyAsync(void* to, const void* from, size_t bytes, Stream* stream) {
  if (bytes == 0) return kSuccess;
  Work copy = [=] { std::memmove(to, from, bytes); };
  if (const auto* start = static_cast<const char*>(from); KindOf(from) == Memory::kPageable)
    copy = [=, staged = std::vector(start, start + bytes)] { std::memcpy(to, &staged[0], bytes); };
  if (const Error error = Submit(Stream::Of(stream), [copy] { return copy; })) return error;
  if (KindOf(to) != Memory::kPageable) return kSuccess;
  if (const Error error = CheckWaitFor(Stream::Of(stream))) return error;
  Stream::Of(stream).Synchronize();
  return kSuccess;
}

Error cuMemsetD8Async(void* to, unsigned char value, size_t bytes, Stream* stream) {
  return Submit(Stream::Of(stream),
                [=]() -> Work { return [=] { std::memset(to, value, bytes); }; });
}

// NOLINTBEGIN(readability-identifier-naming): what only PyTorch calls
extern "C" {

Error cuCtxSetCurrent(void*) {
  return kSuccess;
}

Error cuDevicePrimaryCtxRelease_v2(int) {
  return kSuccess;
}

Error cuCtxGetCurrent(void** context) {
  *context = &the_context;
  return kSuccess;
}

Error cuDeviceGet(int* device, int index) {
  *device = index;
  return kSuccess;
}

Error cuDeviceGetAttribute(int* value, int, int) {
  *value = 0;
  return kSuccess;
}

Error cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  *flags = 0;
  *active = static_cast<int>(active_devices >> device & 1);
  return kSuccess;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace rig
