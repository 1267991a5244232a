#include "rank_agent/inspect/python/python_objects.h"

#include <algorithm>

namespace hangscope {
namespace {

constexpr uint64_t kMaxTextLength = 4096;
constexpr uint64_t kMaxAttributes = 256;

void AppendUtf8(uint32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int continuations = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xff80 >> continuations | code >> (6 * continuations)));
  for (int i = continuations - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | (code >> (6 * i) & 0x3f)));
  }
}

}  // namespace

std::string PythonObjects::Text(uint64_t address) const {
  const MemoryBlock header = memory_.Block(address, layout_.text_ascii_data);
  const uint32_t state = header.At<uint32_t>(layout_.text_state) >> layout_.text_kind_shift;
  const size_t width = state & 7;
  const bool compact = (state & 8) != 0;
  const bool ascii = (state & 16) != 0;
  if (width != 1 && width != 2 && width != 4) throw TornRead();
  const uint64_t length = std::min(header.At(layout_.text_length), kMaxTextLength);
  if (compact && ascii) return memory_.Read(address + layout_.text_ascii_data, length);

  // An instance of a subclass of str has a pointer where the others have their characters.
  const uint64_t data = address + layout_.text_wide_data;
  const std::string units = memory_.Read(compact ? data : memory_.Word(data), length * width);
  std::string text;
  for (size_t i = 0; i < units.size(); i += width) {
    uint32_t code = 0;
    std::memcpy(&code, &units[i], width);
    AppendUtf8(code, text);
  }
  return text;
}

std::optional<uint32_t> PythonObjects::SmallInteger(uint64_t address) const {
  const MemoryBlock object = memory_.Block(address + layout_.object_header, 12);
  // From 3.12 the count of digits shares its word with the sign, in which 2 is negative.
  const bool tagged = runtime_.minor_version >= 12;
  const uint64_t digits = tagged ? object.At(0) >> 3 : object.At(0);
  if (digits > 1 || (tagged && (object.At(0) & 3) == 2)) return std::nullopt;
  return digits == 0 ? 0 : object.At<uint32_t>(8);
}

std::vector<uint64_t> PythonObjects::Items(uint64_t tuple) const {
  std::vector<uint64_t> items(
      std::min(memory_.Word(tuple + layout_.object_header), kMaxAttributes));
  const MemoryBlock words = memory_.Block(tuple + layout_.tuple_items, 8 * items.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = words.At(8 * i);
  return items;
}

PythonObjects::Attributes PythonObjects::AttributesOf(uint64_t object) const {
  const size_t header = layout_.object_header;
  const int minor = runtime_.minor_version;
  // From 3.11 an instance has no dict until one is asked for, only values for its class's keys.
  const uint64_t dict =
      memory_.Word(minor == 10 ? object + header : object - (header == 16 ? 24 : 8));
  if (dict != 0 && dict % 2 == 0)
    return {memory_.Word(dict + header + 16), memory_.Word(dict + header + 24)};
  const uint64_t keys =
      memory_.Word(memory_.Word(object + layout_.object_type) + layout_.type_shared_keys);
  if (minor == 11) return {keys, memory_.Word(object - 32)};
  return {keys, minor == 12 ? dict + 1 : object + header};
}

uint64_t PythonObjects::Attribute(uint64_t object, std::string_view name) const {
  const auto [keys, values] = AttributesOf(object);
  const MemoryBlock head = memory_.Block(keys, 40);
  // The entries follow a table of indices. Each is a key and a value, perhaps after a hash.
  const bool old = runtime_.minor_version == 10;
  const uint64_t index_bytes =
      old ? head.At(8) * (head.At(8) > 0xff ? 2 : 1) : 1ULL << head.At<uint8_t>(9) % 64;
  const size_t entry_bytes = old || head.At<uint8_t>(10) == 0 ? 24 : 16;
  const uint64_t count = std::min(head.At(old ? 32 : 24), kMaxAttributes);
  const MemoryBlock entries =
      memory_.Block(keys + (old ? 40 : 32) + index_bytes, count * entry_bytes);
  for (size_t i = 0; i < count; ++i) {
    const size_t end = (i + 1) * entry_bytes;
    if (entries.At(end - 16) == 0 || Text(entries.At(end - 16)) != name) continue;
    if (values == 0) return entries.At(end - 8);
    return memory_.Word(values + (runtime_.minor_version >= 13 ? 8 : 0) + 8 * i);
  }
  throw TornRead();
}

}  // namespace hangscope
