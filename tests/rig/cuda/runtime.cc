// libcudart.so.13, which passes calls on to the driver. Every kernel not in kernels.h does
// nothing, so a job must never branch on a kernel's result. Layouts are those of CUDA 13's headers.
#include <dlfcn.h>

#include <cstring>
#include <utility>

#include "tests/rig/cuda/kernels.h"

namespace rig {
namespace {

struct Dimensions {
  unsigned x, y, z;
};

// The start of cudaLaunchConfig_t.
struct Launch {
  Dimensions grid, block;
  size_t shared_bytes;
  Stream* stream;
};

struct PointerAttributes {
  Memory kind;
  int device;
  const void *on_device, *on_host;
};

constexpr size_t kMemoryBytes = size_t{16} << 30;

thread_local int current_device;
thread_local Error last_error;
thread_local Launch pending_launch;
const void* sleep_kernel;
const void* max_kernel;

Error Noted(Error error) {
  if (error != kSuccess && error != kNotReady) last_error = error;
  return error;
}

template <typename Value>
Error Give(Value* to, const std::type_identity_t<Value>& value) {
  *to = value;
  return kSuccess;
}

Error LaunchKernel(const void* function, void** arguments, Stream* stream) {
  const Work work = function == sleep_kernel ? Sleep(arguments)
                    : function == max_kernel ? Max(arguments)
                                             : [] {};
  return Noted(cuLaunchKernel(work, stream));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
// A table of calls, one to a line where it fits.
// clang-format off
extern "C" {

// What nvcc's host code calls.
void* __cudaRegisterFatBinary(void*) { return &sleep_kernel; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterVar() {}
char __cudaInitModule() { return 1; }
void __cudaRegisterFunction(void*, const void* function, char*, const char* name) {
  if (std::strstr(name, kSleepKernel) != nullptr) sleep_kernel = function;
  if (std::strstr(name, kMaxKernel) != nullptr) max_kernel = function;
}
Error __cudaPushCallConfiguration(Dimensions grid, Dimensions block, size_t bytes, Stream* stream) {
  return Give(&pending_launch, {grid, block, bytes, stream});
}
Error __cudaPopCallConfiguration(Dimensions* grid, Dimensions* block, size_t* bytes,
                                 Stream** stream) {
  *grid = pending_launch.grid;
  *block = pending_launch.block;
  *bytes = pending_launch.shared_bytes;
  return Give(stream, pending_launch.stream);
}
Error __cudaGetKernel(const void** kernel, const void* function) { return Give(kernel, function); }
Error __cudaLaunchKernel(void* kernel, Dimensions, Dimensions, void** values, size_t, Stream* on) {
  return LaunchKernel(kernel, values, on);
}
Error cudaLaunchKernel(void* kernel, Dimensions, Dimensions, void** values, size_t, Stream* on) {
  return LaunchKernel(kernel, values, on);
}
Error cudaLaunchKernelExC(const Launch* launch, void* kernel, void** values) {
  return LaunchKernel(kernel, values, launch->stream);
}
Error cudaLaunchHostFunc(Stream* stream, void (*function)(void*), void* data) {
  return Noted(cuLaunchKernel([=] { function(data); }, stream));
}
Error cudaFuncSetAttribute() { return kSuccess; }

// Errors.
Error cudaGetLastError() { return std::exchange(last_error, kSuccess); }
Error cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorString(Error error) {
  const char* text = nullptr;
  cuGetErrorString(error, &text);
  return text;
}
const char* cudaGetErrorName(Error error) { return cudaGetErrorString(error); }

// Devices.
Error cudaDriverGetVersion(int* version) { return Give(version, kCudaVersion); }
Error cudaRuntimeGetVersion(int* version) { return Give(version, kCudaVersion); }
Error cudaGetDeviceCount(int* count) {
  cuInit(0);
  return cuDeviceGetCount(count);
}
Error cudaGetDevice(int* device) { return Give(device, current_device); }
Error cudaSetDevice(int device) {
  void* context = nullptr;
  return cuDevicePrimaryCtxRetain(&context, current_device = device);
}
Error cudaDeviceSynchronize() { return Noted(cuCtxSynchronize()); }
Error cudaDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int kClockKilohertz = 13;
  return Give(value, attribute == kClockKilohertz ? 1'000'000 : 0);  // A cycle is a nanosecond.
}
Error cudaGetDeviceProperties(char* properties, int device) {
  const auto put = [=](size_t at, const auto& value) {
    std::memcpy(properties + at, &value, sizeof value);
  };
  std::memset(properties, 0, 1008);
  put(0, "Stand-in GPU");
  put(256, device + 1);                           // uuid
  put(288, kMemoryBytes);                         // totalGlobalMem
  put(296, size_t{48} << 10);                     // sharedMemPerBlock
  put(304, 65536);                                // regsPerBlock
  put(308, 32);                                   // warpSize
  put(320, 1024);                                 // maxThreadsPerBlock
  put(324, Dimensions{1024, 1024, 64});           // maxThreadsDim
  put(336, Dimensions{INT32_MAX, 65535, 65535});  // maxGridSize
  put(360, 9);                                    // major
  put(384, 132);                                  // multiProcessorCount
  put(568, device + 1);                           // pciBusID
  put(604, 2048);                                 // maxThreadsPerMultiProcessor
  put(624, size_t{227} << 10);                    // sharedMemPerMultiprocessor
  put(632, 65536);                                // regsPerMultiprocessor
  put(672, size_t{227} << 10);                    // sharedMemPerBlockOptin
  put(688, 32);                                   // maxBlocksPerMultiProcessor
  return kSuccess;
}
// PyTorch looks up many functions that it never calls.
Error cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, uint64_t,
                                       int* status) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
  if (*function == nullptr) *function = reinterpret_cast<void*>(+[] { return kNotSupported; });
  return status != nullptr ? Give(status, 0) : kSuccess;
}

// Memory.
Error cudaMalloc(void** pointer, size_t bytes) {
  cudaSetDevice(current_device);
  return Noted(cuMemAlloc_v2(pointer, bytes));
}
Error cudaHostAlloc(void** block, size_t bytes) { return Noted(cuMemHostAlloc(block, bytes, 0)); }
Error cudaFree(void* pointer) { return Noted(cuMemFree_v2(pointer)); }
Error cudaFreeHost(void* pointer) { return Noted(cuMemFree_v2(pointer)); }
Error cudaMemGetInfo(size_t* free, size_t* total) { return Give(free, *total = kMemoryBytes); }
Error cudaPointerGetAttributes(PointerAttributes* attributes, const void* pointer) {
  *attributes = {{}, current_device, pointer, pointer};
  return cuPointerGetAttribute(&attributes->kind, 2, pointer);
}
Error cudaMemcpyAsync(void* to, const void* from, size_t bytes, int, Stream* stream) {
  return Noted(cuMemcpyAsync(to, from, bytes, stream));
}
Error cudaMemcpy(void* to, const void* from, size_t bytes) {
  const Error error = cuMemcpyAsync(to, from, bytes, nullptr);
  return Noted(error != kSuccess ? error : cuStreamSynchronize(nullptr));
}
Error cudaMemsetAsync(void* to, int value, size_t bytes, Stream* stream) {
  return Noted(cuMemsetD8Async(to, value, bytes, stream));
}

// Streams.
Error cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  return Give(greatest, -5);
}
Error cudaStreamCreateWithFlags(Stream** stream) { return cuStreamCreate(stream, 0); }
Error cudaStreamCreateWithPriority(Stream** stream) { return cuStreamCreate(stream, 0); }
Error cudaStreamDestroy() { return kSuccess; }
Error cudaStreamGetPriority(Stream*, int* priority) { return Give(priority, 0); }
Error cudaStreamQuery(Stream* stream) { return Noted(cuStreamQuery(stream)); }
Error cudaStreamSynchronize(Stream* stream) { return Noted(cuStreamSynchronize(stream)); }
Error cudaStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  return Noted(cuStreamWaitEvent(stream, event, flags));
}

// Events.
Error cudaEventCreate(Event** event) { return cuEventCreate(event, 0); }
Error cudaEventCreateWithFlags(Event** event) { return cuEventCreate(event, 0); }
Error cudaEventDestroy(Event* event) { return cuEventDestroy_v2(event); }
Error cudaEventRecordWithFlags(Event* event, Stream* stream, unsigned flags) {
  return Noted(cuEventRecordWithFlags(event, stream, flags));
}
Error cudaEventRecord(Event* event, Stream* on) { return cudaEventRecordWithFlags(event, on, 0); }
Error cudaEventQuery(Event* event) { return Noted(cuEventQuery(event)); }
Error cudaEventSynchronize(Event* event) { return Noted(cuEventSynchronize(event)); }
Error cudaEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return Noted(cuEventElapsedTime_v2(milliseconds, start, end));
}

// Graphs.
Error cudaThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  return cuThreadExchangeStreamCaptureMode(mode);
}
Error cudaStreamBeginCapture(Stream* stream, CaptureMode mode) {
  return Noted(cuStreamBeginCapture_v2(stream, mode));
}
Error cudaStreamEndCapture(Stream* on, Graph** made) { return Noted(cuStreamEndCapture(on, made)); }
Error cudaStreamGetCaptureInfo(Stream* stream, CaptureStatus* status, uint64_t* id, Graph** graph,
                               void** dependencies, void** edges, size_t* count) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, edges, count);
}
Error cudaStreamIsCapturing(Stream* stream, CaptureStatus* status) {
  return cuStreamGetCaptureInfo_v3(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}
Error cudaGraphGetNodes(Graph* graph, void** nodes, size_t* count) {
  return Noted(cuGraphGetNodes(graph, nodes, count));
}
Error cudaGraphInstantiate(Graph** to, Graph* of) { return cuGraphInstantiateWithFlags(to, of, 0); }
Error cudaGraphInstantiateWithFlags(Graph** to, Graph* of) { return cudaGraphInstantiate(to, of); }
Error cudaGraphLaunch(Graph* graph, Stream* stream) { return Noted(cuGraphLaunch(graph, stream)); }
Error cudaGraphDestroy(Graph* graph) { return cuGraphDestroy(graph); }
Error cudaGraphExecDestroy(Graph* graph) { return cuGraphDestroy(graph); }
Error cudaUserObjectCreate(UserObject** object, void* data, void (*end)(void*), unsigned count) {
  return cuUserObjectCreate(object, data, end, count, 0);
}
Error cudaUserObjectRelease(UserObject* of, unsigned count) {
  return cuUserObjectRelease(of, count);
}
Error cudaGraphRetainUserObject(Graph* graph, UserObject* object, unsigned count, unsigned flags) {
  return cuGraphRetainUserObject(graph, object, count, flags);
}
}
// clang-format on
// NOLINTEND(readability-identifier-naming)

}  // namespace rig
