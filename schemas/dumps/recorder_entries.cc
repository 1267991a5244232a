#include "schemas/dumps/recorder_entries.h"

#include <cstring>

#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMaxWork = 8 * PlainData::kMaxValues;

[[noreturn]] void RefuseExpansion() {
  throw Error("it expands to more than {} values", kMaxWork);
}

Value RecorderEntry::*MemberNamed(std::string_view key) {
#define HANGSCOPE_MEMBER(name) \
  if (key == #name) return &RecorderEntry::name
  HANGSCOPE_MEMBER(record_id);
  HANGSCOPE_MEMBER(pg_id);
  HANGSCOPE_MEMBER(process_group);
  HANGSCOPE_MEMBER(collective_seq_id);
  HANGSCOPE_MEMBER(p2p_seq_id);
  HANGSCOPE_MEMBER(seq_id);
  HANGSCOPE_MEMBER(op_id);
  HANGSCOPE_MEMBER(profiling_name);
  HANGSCOPE_MEMBER(is_p2p);
  HANGSCOPE_MEMBER(input_sizes);
  HANGSCOPE_MEMBER(input_dtypes);
  HANGSCOPE_MEMBER(output_sizes);
  HANGSCOPE_MEMBER(output_dtypes);
  HANGSCOPE_MEMBER(state);
  HANGSCOPE_MEMBER(retired);
  HANGSCOPE_MEMBER(time_created_ns);
  HANGSCOPE_MEMBER(time_discovered_completed_ns);
  HANGSCOPE_MEMBER(frames);
  HANGSCOPE_MEMBER(thread_id);
  HANGSCOPE_MEMBER(duration_ms);
#undef HANGSCOPE_MEMBER
  return &RecorderEntry::unused;
}

std::vector<TensorShape> Shapes(const PlainData& data, Value sizes, Value dtypes) {
  const auto names = data.Items(dtypes);
  std::vector<TensorShape> shapes;
  for (const Value& dimensions : data.Items(sizes)) {
    const size_t index = shapes.size();
    TensorShape& shape = shapes.emplace_back();
    if (index < names.size()) shape.dtype = names[index].AsText();
    for (const Value& size : data.Items(dimensions)) shape.sizes.push_back(size.AsInteger());
  }
  return shapes;
}

}  // namespace

ProfilingName::ProfilingName(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon != name.npos) backend = name.substr(0, colon);
  name.remove_prefix(colon + 1);
  const size_t space = name.find(' ');
  operation = name.substr(0, space);
  if (space != name.npos) peer = ParseInteger(name.substr(name.find_last_of("->") + 1));
}

RecorderEntry EntryReader::Read(Value dict) {
  if (dict.kind != Value::Kind::kDict) throw Error("one of its entries is not a dict");
  const auto items = Items(dict);
  if (layout_.size() < items.size() / 2)
    layout_.resize(items.size() / 2, {"", &RecorderEntry::unused});
  RecorderEntry entry;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    // Entries list their keys in one order, and a pickle stores each key once.
    auto& [key, member] = layout_[i / 2];
    const std::string_view text = items[i].AsText();
    if (text.data() != key.data() && text != key) member = MemberNamed(text);
    key = text;
    entry.*member = items[i + 1];
  }
  return entry;
}

Call EntryReader::ReadCall(const RecorderEntry& entry) const {
  const std::string_view operation = ProfilingName(entry.profiling_name.AsText()).operation;
  return {std::string(operation), Shapes(data_, entry.input_sizes, entry.input_dtypes),
          Shapes(data_, entry.output_sizes, entry.output_dtypes),
          entry.is_p2p.AsInteger() != 0 || operation == "send" || operation.starts_with("recv")};
}

int32_t EntryReader::Site(Value frames, std::vector<Stack>& sites) {
  site_key_.clear();
  for (const Value& frame : Items(frames)) {
    if (frame.kind == Value::Kind::kDict) site_key_ += static_cast<char32_t>(FrameId(frame));
  }
  if (site_key_.empty()) return kNoSite;
  const auto [entry, added] = sites_.try_emplace(site_key_, sites.size());
  if (added) {
    Stack& stack = sites.emplace_back();
    stack.reserve(site_key_.size());
    for (const char32_t id : site_key_) {
      stack.push_back(*frames_[id - 1]);
      Spend(stack.back().function.size() + stack.back().file.size() + sizeof(Frame));
    }
  }
  return entry->second;
}

uint32_t EntryReader::FrameId(Value frame) {
  if (frame_id_by_container_.empty()) frame_id_by_container_.resize(data_.ContainerCount());
  uint32_t& id = frame_id_by_container_[frame.as.number];
  if (id != 0) return id;
  const Frame read{std::string(data_.Find(frame, "name").AsText()),
                   std::string(data_.Find(frame, "filename").AsText()),
                   static_cast<int32_t>(data_.Find(frame, "line").AsInteger())};
  Spend((read.function.size() + read.file.size()) / sizeof(Value));
  const auto [entry, added] = frame_ids_.try_emplace(read, frames_.size() + 1);
  if (added) frames_.push_back(&entry->first);
  return id = entry->second;
}

inline std::span<const Value> EntryReader::Items(Value container) {
  const auto items = data_.Items(container);
  Spend(items.size());
  return items;
}

inline void EntryReader::Spend(size_t work) {
  if ((work_ += work) > kMaxWork) [[unlikely]]
    RefuseExpansion();
}

template <int kDepth>
inline void EntryReader::AppendKey(const Value& value) {
  const auto items = kDepth > 0 ? Items(value) : std::span<const Value>();
  const std::string_view text = value.AsText();
  const auto length = static_cast<int64_t>(text.size() + items.size());
  const int64_t head = value.kind == Value::Kind::kInteger ? value.as.number
                       : value.kind == Value::Kind::kReal  ? value.AsInteger(length)
                                                           : length;
  const size_t at = key_size_;
  key_size_ += sizeof(head) + text.size();
  if (key_size_ > key_.size()) key_.resize(2 * key_size_);
  std::memcpy(&key_[at], &head, sizeof(head));
  if (!text.empty()) {
    Spend(text.size() / sizeof(Value));
    text.copy(&key_[at + sizeof(head)], text.size());
  }
  if constexpr (kDepth > 0) {
    for (const Value& item : items) AppendKey<kDepth - 1>(item);
  }
}

[[gnu::flatten]] std::string_view EntryReader::CallKey(const RecorderEntry& entry) {
  key_size_ = 0;
  for (const Value* value :
       {&entry.pg_id, &entry.process_group, &entry.profiling_name, &entry.input_sizes,
        &entry.input_dtypes, &entry.output_sizes, &entry.output_dtypes, &entry.is_p2p}) {
    AppendKey<2>(*value);
  }
  return {key_.data(), key_size_};
}

}  // namespace hangscope
