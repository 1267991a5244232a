// One of PyTorch's flight recorders, read from outside its rank. PyTorch's own dump would run in
// the rank, query CUDA events that may be freed or part of a capture, and walk maps without their
// lock. Any thread may use it.
// Under blocking waits or a capture PyTorch never retires entries, so their events get freed. Its
// dump also holds the recorder's lock through queries that a driver may block behind a launch.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rank_agent/agent/collectives/torch_layout.h"
#include "rank_agent/inspect/proc/process_memory.h"

namespace hangscope {

// The recorder is not found, or is not laid out as in any release that we know.
class UnknownRecorder : public Error {
 public:
  using Error::Error;
};

class TorchRecorder {
 public:
  // The ring's newest entries at one moment, and none from before its last reset.
  struct Ring {
    torch_layout::Recorder head;
    torch_layout::Layout layout;
    std::string slots;          // the oldest first, which is number 0
    uint64_t first_offset = 0;  // at which that one lay

    size_t Size() const { return slots.size() / layout.SlotBytes(); }
    uint64_t IdOf(size_t number) const { return head.count - Size() + number; }
    // Nothing unless that entry was whole.
    std::optional<torch_layout::Entry> At(size_t number) const;
  };

  // `address` is 0 unless the probe could ask PyTorch for it. The search then reads a library's
  // symbols, and so waits for its file system. Throws Error.
  TorchRecorder(pid_t pid, const std::string& backend, uint64_t address);

  // All of these throw Error.
  // Changes whenever an operation is entered or is seen to end. Its cost grows only with the groups
  // that this rank has used.
  uint64_t Progress() const;
  Ring ReadRing() const { return ReadNewest(Head(), UINT64_MAX); }
  // Those that it holds from the id `next` on, which is moved past them.
  std::vector<torch_layout::Entry> EntriesFrom(uint64_t& next) const;
  bool LastIsPending() const;
  // How many of its oldest entries may since have been overwritten, and what they point to freed.
  size_t Overwritten(const Ring& ring) const;
  // By pg_id.
  std::map<uint64_t, torch_layout::Status> Statuses() const;
  // Empty if it lists no such group.
  std::vector<int64_t> Members(std::string_view group) const;

  const ProcessMemory memory;

 private:
  uint64_t Address() const;
  torch_layout::Recorder Head() const;
  const torch_layout::Layout* LayoutOf(const torch_layout::Recorder& head) const;
  Ring ReadNewest(const torch_layout::Recorder& head, uint64_t most) const;
  template <typename Node>
  std::vector<Node> Nodes(size_t map_index) const;

  uint64_t address_ = 0;
  uint64_t pointer_ = 0;  // to PyTorch's own pointer, which is null until its first use
  mutable std::atomic<const torch_layout::Layout*> layout_ = nullptr;
};

}  // namespace hangscope
