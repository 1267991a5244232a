#include "tests/rig/nccl/kernel.h"

#include <algorithm>
#include <cstring>

#include "tests/rig/switches.h"

namespace rig {
namespace {

// A send or a receive, by which of its pointers is set.
struct Message {
  Pipe* pipe;
  const char* from;
  char* to;
  size_t bytes;
  uint64_t shape;
  size_t moved = 0;
};

// Returns whether it is complete.
bool Advance(Message& message) {
  Pipe& pipe = *message.pipe;
  while (message.moved < message.bytes) {
    const size_t bytes = std::min(Pipe::kSlotBytes, message.bytes - message.moved);
    if (message.from != nullptr) {
      if (pipe.written - pipe.read == Pipe::kSlots) return false;
      const size_t slot = pipe.written % Pipe::kSlots;
      pipe.shapes[slot] = message.shape;
      std::memcpy(pipe.slots[slot], message.from + message.moved, bytes);
      ++pipe.written;
    } else {
      const size_t slot = pipe.read % Pipe::kSlots;
      if (pipe.written == pipe.read || pipe.shapes[slot] != message.shape) return false;
      std::memcpy(message.to + message.moved, pipe.slots[slot], bytes);
      ++pipe.read;
    }
    message.moved += bytes;
  }
  return true;
}

// Messages go on side by side, but in order at each end of a pipe.
void Exchange(const Communicator& communicator, std::vector<Message> messages) {
  Doze([&] {
    std::vector<std::pair<Pipe*, bool>> busy;
    for (Message& message : messages) {
      const std::pair end(message.pipe, message.from != nullptr);
      if (std::count(busy.begin(), busy.end(), end) == 0 && !Advance(message)) busy.push_back(end);
    }
    return busy.empty() || communicator.aborted;
  });
}

// An average is left as a sum.
template <typename Number>
void FoldAs(void* into, const void* from, size_t count, int reduction) {
  enum { kProduct = 1, kMax, kMin };
  for (size_t i = 0; i < count; ++i) {
    Number& a = static_cast<Number*>(into)[i];
    const Number b = static_cast<const Number*>(from)[i];
    a = reduction == kMax       ? std::max(a, b)
        : reduction == kMin     ? std::min(a, b)
        : reduction == kProduct ? a * b
                                : a + b;
  }
}

// Other types keep the root's values.
void Fold(const Call& call, const Buffers& buffers, const void* from) {
  enum { kUint8 = 1, kInt32 = 2, kInt64 = 4, kFloat32 = 7, kFloat64 = 8 };
  const auto fold = call.type == kUint8     ? FoldAs<uint8_t>
                    : call.type == kInt32   ? FoldAs<int32_t>
                    : call.type == kInt64   ? FoldAs<int64_t>
                    : call.type == kFloat32 ? FoldAs<float>
                    : call.type == kFloat64 ? FoldAs<double>
                                            : nullptr;
  if (fold != nullptr) fold(buffers.output, from, call.count, buffers.reduction);
}

void RunCollective(const Communicator& communicator, const Call& call, const Buffers& buffers) {
  const std::string_view function = call.function;
  const size_t bytes = call.Bytes();
  const int rank = communicator.rank;
  const int root = call.root_or_peer;
  const uint64_t shape = std::hash<std::string_view>()(function) + bytes * kMostRanks + root;
  const auto flows = [&](int from, int to) {
    return function == "Broadcast" ? from == root : function != "Reduce" || to == root;
  };
  std::vector<char> received(bytes * communicator.size);
  std::vector<Message> messages;
  for (int peer = 0; peer < communicator.size; ++peer) {
    const char* part =
        static_cast<const char*>(buffers.input) + (function == "ReduceScatter" ? peer * bytes : 0);
    if (flows(rank, peer))
      messages.push_back({&communicator.PipeOf(call, rank, peer), part, nullptr, bytes, shape});
    if (flows(peer, rank))
      messages.push_back(
          {&communicator.PipeOf(call, peer, rank), nullptr, &received[peer * bytes], bytes, shape});
  }
  Exchange(communicator, messages);
  if (communicator.aborted || !flows(root, rank)) return;
  const bool gathers = function == "AllGather";
  std::memcpy(buffers.output, &received[root * bytes], gathers ? received.size() : bytes);
  for (int peer = 0; !gathers && peer < communicator.size; ++peer)
    if (peer != root && flows(peer, rank)) Fold(call, buffers, &received[peer * bytes]);
}

}  // namespace

void Kernel::Run() const {
  communicator->proxy.Mark(calls, Proxy::kBegun);
  const int rank = communicator->rank;
  std::vector<Message> transfers;
  for (size_t i = 0; i < calls.size(); ++i) {
    const Call& call = calls[i];
    if (!call.IsTransfer()) {
      RunCollective(*communicator, call, buffers[i]);
      continue;
    }
    Pipe& pipe = call.IsSend() ? communicator->PipeOf(call, rank, call.root_or_peer)
                               : communicator->PipeOf(call, call.root_or_peer, rank);
    transfers.push_back({&pipe, static_cast<const char*>(buffers[i].input),
                         static_cast<char*>(buffers[i].output), call.Bytes(), call.Bytes()});
  }
  Exchange(*communicator, transfers);
  communicator->proxy.Mark(calls, Proxy::kEnded);
}

}  // namespace rig
