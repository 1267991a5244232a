#include "rank_agent/inspect/python/python_objects.h"

#include <algorithm>
#include <bit>
#include <filesystem>

namespace hangscope {
namespace {

constexpr uint64_t kMaxTextLength = 4096;
constexpr uint64_t kMaxItems = 1024;
constexpr uint64_t kLongestPlainText = 120;

// A type's fields, in words from the end of its header.
enum TypeField : uint8_t {
  kName = 1,
  kBasicSize = 2,
  kFlags = 19,
  kBase = 30,
  kDict = 31,
  kDictOffset = 34
};

// Py_TPFLAGS_*
constexpr uint64_t kInlineValues = 1 << 2;
constexpr uint64_t kManagedDict = 1 << 4;
constexpr uint64_t kHeapType = 1 << 9;
constexpr uint64_t kInt = 1 << 24;
constexpr uint64_t kList = 1 << 25;
constexpr uint64_t kTuple = 1 << 26;
constexpr uint64_t kBytes = 1 << 27;
constexpr uint64_t kStr = 1 << 28;
constexpr uint64_t kMapping = 1 << 29;
constexpr uint64_t kType = 1ULL << 31;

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

std::optional<int64_t> PythonObjects::Integer(uint64_t address) const {
  const auto size = static_cast<int64_t>(Field(address, 0));
  // From 3.12 the count of digits shares its word with the sign, in which 2 is negative.
  const bool tagged = runtime_.minor_version >= 12;
  const bool negative = tagged ? (size & 3) == 2 : size < 0;
  const uint64_t count = tagged ? size >> 3 : negative ? -static_cast<uint64_t>(size) : size;
  if (count > 2) return std::nullopt;
  const MemoryBlock digits = memory_.Block(address + layout_.object_header + 8, 4 * count);
  int64_t value = 0;
  for (size_t i = count; i-- > 0;) value = value << 30 | digits.At<uint32_t>(4 * i);
  return negative ? -value : value;
}

std::vector<uint64_t> PythonObjects::Items(uint64_t sequence) const {
  std::vector<uint64_t> items(std::min(Field(sequence, 0), kMaxItems));
  const uint64_t first =
      (FlagsOf(sequence) & kList) != 0 ? Field(sequence, 1) : sequence + layout_.tuple_items;
  const MemoryBlock words = memory_.Block(first, 8 * items.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = words.At(8 * i);
  return items;
}

uint64_t PythonObjects::FlagsOf(uint64_t object) const {
  return Field(TypeOf(object), kFlags);
}

const std::string& PythonObjects::TypeName(uint64_t object) const try {
  const uint64_t type = TypeOf(object);
  if (!type_names_.contains(type)) {
    if ((FlagsOf(type) & kType) == 0) throw TornRead();
    type_names_.emplace(type, memory_.CString(Field(type, kName)));
  }
  return type_names_.at(type);
} catch (const TornRead&) {
  return type_names_[0];
}

PythonObjects::Members PythonObjects::Entries(uint64_t dict) const {
  return Entries(Field(dict, 2), Field(dict, 3));
}

PythonObjects::Members PythonObjects::Entries(uint64_t keys, uint64_t values) const {
  const MemoryBlock head = memory_.Block(keys, 40);
  // The entries follow a table of indices. Each is a key and a value, perhaps after a hash.
  const bool old = runtime_.minor_version == 10;
  const uint64_t slots = head.At(8);
  const uint64_t index_bytes = !old ? 1ULL << head.At<uint8_t>(9) % 64
                                    : slots * (slots > 0xffff ? 4
                                               : slots > 0xff ? 2
                                                              : 1);
  const size_t entry_bytes = old || head.At<uint8_t>(10) == 0 ? 24 : 16;
  const uint64_t count = std::min(head.At(old ? 32 : 24), kMaxItems);
  const MemoryBlock entries =
      memory_.Block(keys + (old ? 40 : 32) + index_bytes, count * entry_bytes);
  const MemoryBlock apart =
      memory_.Block(values + (runtime_.minor_version >= 13 ? 8 : 0), values == 0 ? 0 : 8 * count);
  Members members;
  for (size_t i = 0; i < count; ++i) {
    const size_t end = (i + 1) * entry_bytes;
    const uint64_t key = entries.At(end - 16);
    const uint64_t value = values == 0 ? entries.At(end - 8) : apart.At(8 * i);
    if (value != 0 && (entry_bytes == 16 || TypeName(key) == "str")) members[Text(key)] = value;
  }
  return members;
}

PythonObjects::Members PythonObjects::Attributes(uint64_t object) const {
  const uint64_t type = TypeOf(object);
  const uint64_t flags = Field(type, kFlags);
  const int minor = runtime_.minor_version;
  const bool plain = (flags & kHeapType) != 0 || TypeName(object) == "types.SimpleNamespace";
  if (!plain || (flags & kType) != 0) return {};
  if (minor == 10 || (flags & kManagedDict) == 0) {
    const auto offset = static_cast<int64_t>(Field(type, kDictOffset));
    const uint64_t dict = offset > 0 ? memory_.Word(object + offset) : 0;
    return dict == 0 ? Members() : Entries(dict);
  }
  // From 3.11 an instance has no dict until one is asked for, only values for its class's keys.
  const uint64_t dict = memory_.Word(object - (layout_.object_header == 16 ? 24 : 8));
  if (dict != 0 && dict % 2 == 0) return Entries(dict);
  uint64_t values = (flags & kInlineValues) != 0 ? object + Field(type, kBasicSize) : 0;
  if (minor == 11) values = memory_.Word(object - 32);
  if (minor == 12) values = dict == 0 ? 0 : dict + 1;
  return values == 0 ? Members() : Entries(memory_.Word(type + layout_.type_shared_keys), values);
}

uint64_t PythonObjects::Attribute(uint64_t object, const std::string& name) const {
  const Members attributes = Attributes(object);
  if (!attributes.contains(name)) throw TornRead();
  return attributes.at(name);
}

// Its class, or a base, has a descriptor that says where it lies. 0 if none does.
uint64_t PythonObjects::Slot(uint64_t object, const std::string& name) const {
  constexpr int kMostBases = 8;
  uint64_t type = TypeOf(object);
  for (int i = 0; i < kMostBases && (Field(type, kFlags) & kHeapType) != 0; ++i) {
    const Members members = Entries(Field(type, kDict));
    if (members.contains(name) && TypeName(members.at(name)) == "member_descriptor")
      return memory_.Word(object + memory_.Word(Field(members.at(name), 3) + 16));
    type = Field(type, kBase);
  }
  return 0;
}

std::optional<std::string> PythonObjects::TextOrPath(uint64_t object) const {
  if ((FlagsOf(object) & kStr) != 0) return Text(object);
  const uint64_t parts = TypeName(object).ends_with("PosixPath")
                             ? Slot(object, runtime_.minor_version >= 12 ? "_raw_paths" : "_parts")
                             : 0;
  if (parts == 0) return std::nullopt;
  std::filesystem::path path;
  for (const uint64_t part : Items(parts)) path /= Text(part);
  return path;
}

std::optional<std::string> PythonObjects::PlainValue(uint64_t object) const {
  const std::string& type = TypeName(object);
  if (type.empty()) return std::nullopt;
  const uint64_t flags = FlagsOf(object);
  if (type == "NoneType") return "None";
  if (type == "float") return fmt::format("{}", std::bit_cast<double>(Field(object, 0)));
  if (const auto number = (flags & kInt) != 0 ? Integer(object) : std::nullopt)
    return type != "bool" ? std::to_string(*number) : *number == 0 ? "False" : "True";
  if (auto text = TextOrPath(object); text && text->size() <= kLongestPlainText) {
    std::ranges::replace(*text, '\'', '"');
    return fmt::format("'{}'", *text);
  }
  if (type == "set" || type == "frozenset") return fmt::format("{} of {}", type, Field(object, 1));
  if ((flags & (kList | kTuple | kBytes | kStr | kMapping)) == 0) return std::nullopt;
  return fmt::format("{} of {}", type.substr(0, kLongestPlainText), Field(object, 0));
}

}  // namespace hangscope
