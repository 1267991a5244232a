// libcuda.so.1, under the driver's own names, so that a native stack shows what a real one does.
// The rig declares what it needs of CUDA's ABI itself, and builds without the toolkit.
//
// From CUDA's reference: the order of streams and events, the error codes, and the rules of
// capture in capture.h. Assumed: what switches.h lists, and that a destroyed event crashes its
// user, which CUDA leaves undefined. Device memory is host memory, and no stream waits for the
// default one, as with all of PyTorch's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace rig {

// The driver and the runtime agree on these.
enum Error : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotReady = 600,
  kIllegalAddress = 700,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureMerge = 902,
  kCaptureUnmatched = 903,
  kCaptureUnjoined = 904,
  kCaptureIsolation = 905,
  kCapturedEvent = 907,
  kCaptureWrongThread = 908,
};

enum class CaptureMode : int { kGlobal, kThreadLocal, kRelaxed };
enum class CaptureStatus : int { kNone, kActive, kInvalidated };
enum class Memory : int { kPageable, kPinned, kDevice };

// In a capture, an event's record or wait with this flag becomes a node of the graph.
constexpr unsigned kExternal = 1;
constexpr int kCudaVersion = 13020;

// What a kernel does, on its stream's thread.
using Work = std::function<void()>;

class Stream;
struct Event;
struct Graph;
struct UserObject;

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
extern "C" {
Error cuInit(unsigned flags);
Error cuDeviceGetCount(int* count);
Error cuDevicePrimaryCtxRetain(void** context, int device);
Error cuGetErrorString(Error error, const char** text);
Error cuCtxSynchronize();

Error cuMemAlloc_v2(void** pointer, size_t bytes);
Error cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags);
Error cuMemFree_v2(void* pointer);
// The only attribute is the kind of memory.
Error cuPointerGetAttribute(Memory* kind, int attribute, const void* pointer);
Error cuMemcpyAsync(void* to, const void* from, size_t bytes, Stream* stream);
Error cuMemsetD8Async(void* to, unsigned char value, size_t bytes, Stream* stream);

Error cuStreamCreate(Stream** stream, unsigned flags);
Error cuStreamQuery(Stream* stream);
Error cuStreamSynchronize(Stream* stream);
// Not the real signature. Nobody else can call it, since no module can be loaded.
Error cuLaunchKernel(const Work& kernel, Stream* stream);

Error cuEventCreate(Event** event, unsigned flags);
Error cuEventDestroy_v2(Event* event);
Error cuEventRecordWithFlags(Event* event, Stream* stream, unsigned flags);
Error cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags);
Error cuEventQuery(Event* event);
Error cuEventSynchronize(Event* event);
Error cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end);

Error cuThreadExchangeStreamCaptureMode(CaptureMode* mode);
Error cuStreamBeginCapture_v2(Stream* stream, CaptureMode mode);
Error cuStreamEndCapture(Stream* stream, Graph** graph);
Error cuStreamGetCaptureInfo_v3(Stream* stream, CaptureStatus* status, uint64_t* id, Graph** graph,
                                void** dependencies, void** edges, size_t* dependency_count);
Error cuGraphGetNodes(Graph* graph, void** nodes, size_t* count);
// An executable graph is a copy, which cuGraphDestroy frees too.
Error cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, uint64_t flags);
Error cuGraphLaunch(Graph* executable, Stream* stream);
Error cuGraphDestroy(Graph* graph);
Error cuUserObjectCreate(UserObject** object, void* data, void (*destroy)(void*), unsigned count,
                         unsigned flags);
Error cuUserObjectRelease(UserObject* object, unsigned count);
Error cuGraphRetainUserObject(Graph* graph, UserObject* object, unsigned count, unsigned flags);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace rig
