#include "tests/rig/cuda/capture.h"

#include <pthread.h>

#include <utility>
#include <vector>

#include "tests/rig/cuda/stream.h"

namespace rig {

struct Graph {
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<void>> objects;
};

struct UserObject {
  std::shared_ptr<void> data;
  unsigned count;  // apart from those of graphs
};

struct Capture {
  uint64_t id;
  CaptureMode mode;
  Stream* origin;
  pthread_t thread = pthread_self();
  Graph* graph = new Graph;
  bool invalidated = false;
  bool ended = false;
};

namespace {

std::mutex mutex;
auto& captured_streams = *new std::map<Stream*, CapturePoint>;
uint64_t last_id = 0;
thread_local CaptureMode threads_mode = CaptureMode::kGlobal;

bool IsThisThreads(const Capture& capture) {
  return pthread_equal(capture.thread, pthread_self()) != 0;
}

Error Invalidate(Capture& capture, Error error) {
  capture.invalidated = true;
  return error;
}

Error InvalidateThose(const auto& prohibits) {
  const std::lock_guard lock(mutex);
  Error error = kSuccess;
  for (auto& [stream, point] : captured_streams)
    if (prohibits(stream, *point.capture)) error = Invalidate(*point.capture, kCaptureUnsupported);
  return error;
}

}  // namespace

Error Submit(Stream& stream, const Node& node) {
  std::unique_lock lock(mutex);
  if (const auto found = captured_streams.find(&stream); found != captured_streams.end()) {
    auto& [capture, nodes] = found->second;
    if (capture->invalidated) return kCaptureInvalidated;
    capture->graph->nodes.push_back(node);
    ++nodes[&stream];
    return kSuccess;
  }
  lock.unlock();
  stream.Push(node());
  return kSuccess;
}

CapturePoint PointOf(Stream& stream) {
  const std::lock_guard lock(mutex);
  const auto found = captured_streams.find(&stream);
  return found != captured_streams.end() ? found->second : CapturePoint();
}

Error Follow(Stream& stream, const CapturePoint& point) {
  const std::lock_guard lock(mutex);
  if (const auto found = captured_streams.find(&stream); found != captured_streams.end()) {
    Capture& own = *found->second.capture;
    if (!point.capture || point.capture->ended) return Invalidate(own, kCaptureIsolation);
    if (point.capture.get() != &own) return Invalidate(own, kCaptureMerge);
  }
  if (!point.capture) return kSuccess;
  if (point.capture->ended) return kCapturedEvent;
  if (point.capture->invalidated) return kCaptureInvalidated;
  CapturePoint& own = captured_streams[&stream];
  own.capture = point.capture;
  for (const auto& [other, count] : point.nodes)
    own.nodes[other] = std::max(own.nodes[other], count);
  return kSuccess;
}

Error CheckUnsafeCall() {
  if (threads_mode == CaptureMode::kRelaxed) return kSuccess;
  return InvalidateThose([](Stream*, const Capture& capture) {
    if (IsThisThreads(capture)) return capture.mode != CaptureMode::kRelaxed;
    return capture.mode == CaptureMode::kGlobal && threads_mode == CaptureMode::kGlobal;
  });
}

Error CheckWaitFor(Stream& stream) {
  const Error error = InvalidateThose([&](Stream* one, const Capture&) { return one == &stream; });
  return error != kSuccess ? error : CheckUnsafeCall();
}

Error CheckWaitFor(const CapturePoint& event) {
  const Error error = CheckUnsafeCall();
  if (!event.capture) return error;
  const std::lock_guard lock(mutex);
  return Invalidate(*event.capture, kCapturedEvent);
}

Error CheckWaitForDevice() {
  return InvalidateThose([](Stream*, const Capture&) { return true; });
}

Error cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  std::swap(*mode, threads_mode);
  return kSuccess;
}

Error cuStreamBeginCapture_v2(Stream* stream, CaptureMode mode) {
  if (&Stream::Of(stream) != stream) return kCaptureUnsupported;
  const std::lock_guard lock(mutex);
  const CapturePoint start{std::make_shared<Capture>(Capture{++last_id, mode, stream})};
  return captured_streams.emplace(stream, start).second ? kSuccess : kIllegalState;
}

Error cuStreamEndCapture(Stream* stream, Graph** graph) {
  *graph = nullptr;
  std::unique_ptr<Graph> made;  // Its objects' destructors run without the lock.
  const std::lock_guard lock(mutex);
  if (!captured_streams.contains(stream)) return kIllegalState;
  CapturePoint end = captured_streams[stream];
  Capture& capture = *end.capture;
  if (capture.origin != stream) return Invalidate(capture, kCaptureUnmatched);
  if (capture.mode != CaptureMode::kRelaxed && !IsThisThreads(capture))
    return Invalidate(capture, kCaptureWrongThread);
  capture.ended = true;
  made.reset(capture.graph);
  std::erase_if(captured_streams, [](const auto& one) { return one.second.capture->ended; });
  if (capture.invalidated) return kCaptureInvalidated;
  size_t joined = 0;
  for (const auto& [member, count] : end.nodes) joined += count;
  if (joined != made->nodes.size()) return kCaptureUnjoined;
  *graph = made.release();
  return kSuccess;
}

Error cuStreamGetCaptureInfo_v3(Stream* stream, CaptureStatus* status, uint64_t* id, Graph** graph,
                                void** dependencies, void**, size_t* dependency_count) {
  const auto capture = PointOf(Stream::Of(stream)).capture;
  *status = CaptureStatus::kNone;
  if (!capture) return kSuccess;
  const std::lock_guard lock(mutex);
  *status = capture->invalidated ? CaptureStatus::kInvalidated : CaptureStatus::kActive;
  if (id != nullptr) *id = capture->id;
  if (graph != nullptr) *graph = capture->graph;
  if (dependencies != nullptr) *dependencies = nullptr;
  if (dependency_count != nullptr) *dependency_count = 0;
  return kSuccess;
}

Error cuGraphGetNodes(Graph* graph, void** nodes, size_t* count) {
  *count = graph->nodes.size();
  return nodes == nullptr ? kSuccess : kNotSupported;
}

Error cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, uint64_t) {
  *executable = new Graph(*graph);
  return kSuccess;
}

Error cuGraphLaunch(Graph* executable, Stream* stream) {
  return Submit(Stream::Of(stream), [graph = *executable]() -> Work {
    std::vector<Work> all;
    all.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) all.push_back(node());
    return [all, kept_alive = graph.objects] {
      for (const Work& work : all) work();
    };
  });
}

Error cuGraphDestroy(Graph* graph) {
  delete graph;
  return kSuccess;
}

Error cuUserObjectCreate(UserObject** object, void* data, void (*destroy)(void*), unsigned count,
                         unsigned) {
  *object = new UserObject{{data, destroy}, count};
  return kSuccess;
}

Error cuUserObjectRelease(UserObject* object, unsigned count) {
  if ((object->count -= count) == 0) delete object;
  return kSuccess;
}

Error cuGraphRetainUserObject(Graph* graph, UserObject* object, unsigned count, unsigned flags) {
  constexpr unsigned kMove = 1;
  graph->objects.push_back(object->data);
  return flags == kMove ? cuUserObjectRelease(object, count) : kSuccess;
}

}  // namespace rig
