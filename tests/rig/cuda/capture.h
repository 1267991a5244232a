// Stream capture, with every rule that breaks one. Any thread may call.
//
// From CUDA's reference: the three modes; that a prohibited call fails and invalidates the capture;
// that waiting for a captured stream or event, or for their device, is prohibited in every mode;
// and how events fork and join streams. Assumed: which calls are "potentially unsafe" (here each
// allocation, query and wait), and that a graph runs its nodes one at a time, in captured order.
#pragma once

#include <map>
#include <memory>

#include "tests/rig/cuda/driver.h"

namespace rig {

// Gives a node's work at each launch, which is when an event in a graph is recorded or looked up.
using Node = std::function<Work()>;

struct Capture;

// A place in a capture: how many nodes of each stream come before it.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::map<Stream*, size_t> nodes;
};

// Adds the node to the stream's capture, or else runs it.
Error Submit(Stream& stream, const Node& node);
// Its capture is null unless the stream is being captured.
CapturePoint PointOf(Stream& stream);
// Makes the stream go on from the point, which may be outside any capture.
Error Follow(Stream& stream, const CapturePoint& point);

// Each invalidates the captures that prohibit the call.
Error CheckUnsafeCall();
Error CheckWaitFor(Stream& stream);
Error CheckWaitFor(const CapturePoint& event);
Error CheckWaitForDevice();

}  // namespace rig
