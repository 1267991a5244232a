// Reads the entries of a dump, and the calls and call sites in them. A loop repeats a few of each,
// so their strings are built only the first time. Everything here throws Error.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "schemas/dumps/plain_data.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

struct RecorderEntry {
  Value record_id, pg_id, process_group, collective_seq_id, p2p_seq_id, seq_id, op_id;
  Value profiling_name, is_p2p, input_sizes, input_dtypes, output_sizes, output_dtypes;
  Value state, retired, time_created_ns, time_discovered_completed_ns, frames, thread_id;
  Value duration_ms;
  Value unused;
};

// "nccl:send 0->1" and "nccl:recv 0<-1" both have the peer last, as a position in the group.
struct ProfilingName {
  explicit ProfilingName(std::string_view name);

  std::string_view backend;
  std::string_view operation;
  std::optional<int64_t> peer;
};

class EntryReader {
 public:
  explicit EntryReader(const PlainData& data) : data_(data) {}

  RecorderEntry Read(Value dict);
  // Equal for entries of one group and call. Valid until the next one.
  std::string_view CallKey(const RecorderEntry& entry);
  // Without its peer.
  Call ReadCall(const RecorderEntry& entry) const;
  // An index into `sites`, to which it adds a new one, or kNoSite.
  int32_t Site(Value frames, std::vector<Stack>& sites);

 private:
  // A pickle can name one long list many times over, so the work is bounded as well as the size.
  std::span<const Value> Items(Value container);
  void Spend(size_t work);
  template <int kDepth>
  void AppendKey(const Value& value);
  uint32_t FrameId(Value frame);

  const PlainData& data_;
  size_t work_ = 0;
  std::vector<std::pair<std::string_view, Value RecorderEntry::*>> layout_;
  std::string key_;
  size_t key_size_ = 0;
  std::vector<uint32_t> frame_id_by_container_;  // 0 until read
  std::map<Frame, uint32_t> frame_ids_;
  std::vector<const Frame*> frames_;
  std::u32string site_key_;
  std::unordered_map<std::u32string, int32_t> sites_;
};

}  // namespace hangscope
