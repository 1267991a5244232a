#include "tests/fuzz/rank_image.h"

#include <sys/mman.h>

#include <map>

#include "rank_agent/inspect/python/python_layout.h"

namespace hangscope::fuzz {
namespace {

constexpr uint64_t kCodeType = 0xc0de;

class Image {
 public:
  Image(int version, size_t subject_bytes) : version_(version) {
    Reserve(kImageSubject - kImageStart + subject_bytes);
    // From 3.13 the interpreter lists its offsets. Any that keep a structure's members apart will
    // do.
    for (uint64_t at = 24; version >= 13 && at < 768; at += 8)
      Put(kImageStart + at, at == 40 ? 800 : 16 + at % 248);
    // An object's type comes early.
    if (version >= 13) Put(kImageStart + std::array{360, 408, 472}[version - 13], uint64_t{8});
    bytes[0] = static_cast<char>(version - 10);
    layout = LayoutOf(LoadImage(bytes), ProcessMemory(getpid()));
  }

  uint64_t Reserve(size_t size) {
    const uint64_t address = kImageStart + bytes.size();
    bytes.append((size + 7) / 8 * 8, '\0');
    return address;
  }
  void Put(uint64_t address, const auto& value) {
    std::memcpy(&bytes.at(address - kImageStart), &value, sizeof(value));
  }
  uint64_t Add(const auto& value) {
    const uint64_t address = Reserve(sizeof(value));
    Put(address, value);
    return address;
  }
  // After `gap` bytes, and before a NUL.
  uint64_t AddLetters(std::string_view text, size_t gap = 0) {
    const uint64_t address = Reserve(gap + text.size() + 1);
    text.copy(&bytes[address - kImageStart + gap], text.size());
    return address;
  }

  // The rest adds Python's objects. `fields` are the words after the header, by their numbers.
  uint64_t Object(uint64_t type, const std::map<size_t, uint64_t>& fields) {
    const uint64_t object = Reserve(layout.object_header + 8 * (fields.rbegin()->first + 1));
    Put(object + layout.object_type, type);
    for (const auto& [index, word] : fields) Put(object + layout.object_header + 8 * index, word);
    return object;
  }
  uint64_t Type(std::string_view name, uint64_t flags = 0, uint64_t dict = 0) {
    if (type_type_ == 0) type_type_ = Object(0, {{19, 1U << 31}});
    std::map<size_t, uint64_t> fields = {{1, AddLetters(name)}, {19, flags}};
    if (dict != 0) fields.insert({{31, dict}, {34, layout.object_header}});
    return Object(type_type_, fields);
  }
  uint64_t Text(std::string_view text) {
    if (text_type_ == 0) text_type_ = Type("str", 1 << 28);
    const uint64_t object = AddLetters(text, layout.text_ascii_data);
    Put(object + layout.object_type, text_type_);
    Put(object + layout.text_length, text.size());
    Put(object + layout.text_state, (1 | 8 | 16) << layout.text_kind_shift);
    return object;
  }
  uint64_t TupleOf(uint64_t item) {
    const uint64_t tuple = Object(Type("tuple", 1 << 26), {{0, 1}, {layout.tuple_items / 8, 0}});
    Put(tuple + layout.tuple_items, item);
    return tuple;
  }
  uint64_t Dict(const std::map<std::string, uint64_t>& members) {
    std::vector<std::array<uint64_t, 3>> entries;
    entries.reserve(members.size());
    for (const auto& [key, value] : members) entries.push_back({0, Text(key), value});
    // Eight indices of a byte each, and then the entries.
    const uint64_t keys = version_ == 10
                              ? Add(std::array<uint64_t, 6>{1, 8, 0, 0, entries.size()})
                              : Add(std::array<uint64_t, 5>{1, 0x303, 0, entries.size()});
    for (const auto& entry : entries) Add(entry);
    return Object(Type("dict", 1 << 29), {{0, entries.size()}, {2, keys}, {3, 0}});
  }
  uint64_t Code() {
    const uint64_t name = Text("_bootstrap");
    const uint64_t table = AddLetters("\x82\x04\x08\x02", layout.bytes_data);
    Put(table + layout.bytes_size, uint64_t{4});
    const uint64_t code = Reserve(272);
    Put(code + layout.object_type, kCodeType);
    Put(code + layout.code_name, name);
    Put(code + layout.code_file, name);
    Put(code + layout.code_lines, table);
    return code;
  }

  std::string bytes;
  PythonLayout layout;

 private:
  const int version_;
  uint64_t type_type_ = 0;
  uint64_t text_type_ = 0;
};

uint64_t AddSelf(Image& image, int version) {
  constexpr uint64_t kHeapType = 1 << 9;
  constexpr uint64_t kManagedDict = 1 << 4;
  const uint64_t text = image.Text("a");
  const uint64_t parts = image.Object(image.Type("list", 1 << 25), {{0, 1}, {1, image.Add(text)}});
  const uint64_t slot = image.Object(image.Type("member_descriptor"),
                                     {{3, image.Add(std::array<uint64_t, 3>{0, 0, 16})}});
  const uint64_t path_type = image.Type(
      "PosixPath", kHeapType, image.Dict({{version < 12 ? "_parts" : "_raw_paths", slot}}));
  const uint64_t dict =
      image.Dict({{"_name", text},
                  {"_native_id",
                   image.Object(image.Type("int", 1 << 24), {{0, version < 12 ? 1 : 8}, {1, 7}})},
                  {"path", image.Object(path_type, {{0, parts}})}});
  const uint64_t type = image.Type("Thread", kHeapType | kManagedDict, dict);
  image.Add(std::array<uint64_t, 3>{dict});  // A managed dict lies before its object.
  return image.Object(type, {{0, dict}});
}

// What only a frame's variables need. The offsets that we make up from 3.13 leave no room for it.
void AddScope(Image& image, int version, uint64_t frame, uint64_t code, uint64_t self) {
  const bool old = version == 10;
  const uint64_t names = image.TupleOf(image.Text("self"));
  for (const size_t offset : {0, 8, 16}) {
    if (old || offset == 0) image.Put(code + image.layout.code_local_names + offset, names);
  }
  image.Put(code + (old ? 64 : 32), names);
  image.Put(code + image.layout.code_first_line - (old ? 8 : 4), 2);  // the size of its stack
  image.Put(frame + (old ? 48 : version == 11 ? 8 : 24), image.Dict({{"self", self}}));
  if (!old) image.Put(code + 40, image.Object(0, {{0, 4}, {2, 0x02'08'04'80}}));  // its handlers
}

}  // namespace

PythonRuntime LoadImage(std::string_view image) {
  constexpr size_t kBytes = 16 << 10;
  static void* start = mmap(reinterpret_cast<void*>(kImageStart), kBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  std::memset(start, 0, kBytes);
  image.copy(static_cast<char*>(start), kBytes);
  return {kImageStart, kCodeType, 10 + *static_cast<uint8_t*>(start) % 6};
}

std::string InterpreterImage(int minor_version) {
  Image image(minor_version, 8);
  const PythonLayout& layout = image.layout;
  const uint64_t self = AddSelf(image, minor_version);
  const uint64_t code = image.Code();
  const uint64_t interpreter = image.Reserve(272);
  const uint64_t thread = image.Reserve(272);
  const uint64_t cframe = image.Reserve(24);
  const uint64_t frame = image.Reserve(400);
  image.Put(kImageSubject, self);
  image.Put(kImageStart + layout.runtime_interpreters, interpreter);
  image.Put(interpreter + layout.interpreter_threads, thread);
  image.Put(thread + layout.thread_frame, layout.cframe_frame ? cframe : frame);
  image.Put(cframe + layout.cframe_frame.value_or(0), frame);
  image.Put(frame + layout.frame_code, code);
  image.Put(frame + layout.frame_locals, self);
  if (minor_version < 13) AddScope(image, minor_version, frame, code, self);
  return image.bytes;
}

std::string RecorderImage(const torch_layout::Layout& layout) {
  using namespace torch_layout;
  using torch_layout::Entry;
  constexpr uint64_t kSlots = 3;
  Image image(12, sizeof(Recorder) + layout.maps + 2 * sizeof(Map));
  const auto text = [&](std::string_view letters) {
    return String{image.AddLetters(letters), letters.size()};
  };
  const auto vector_of = [&](const auto& items) {
    const uint64_t begin = image.Add(items);
    return Vector{begin, begin + sizeof(items), begin + sizeof(items)};
  };
  const auto fill_map = [&](size_t index, auto only_node) {
    const uint64_t map = kImageSubject + sizeof(Recorder) + layout.maps + index * sizeof(Map);
    only_node.links.parent = map + offsetof(Map, header);
    image.Put(map, Map{.header = {.parent = image.Add(only_node)}, .size = 1});
  };
  // The notes know only group 0, so this one's members are read from the recorder.
  const torch_layout::GroupName group{text("pair"), text("1")};
  fill_map(0, StatusNode{.pg_id = 1, .status = image.Add(Status{4, 4, 3})});
  fill_map(1, RanksNode{.group = group, .ranks = vector_of(std::array<int64_t, 2>{0, 1})});
  const uint64_t traceback =
      image.Add(torch_layout::Traceback{0, vector_of(PythonFrame{image.Code(), 2})});
  const Vector dtypes = vector_of(uint8_t{6});
  const String names[] = {text("gloo:all_reduce"), text("nccl:send 0->1"), text("nccl:all_gather")};

  const uint64_t ring = image.Reserve(kSlots * layout.SlotBytes());
  for (int64_t id = 1; id <= 3; ++id) {
    const uint64_t slot = ring + id % kSlots * layout.SlotBytes();
    const auto inside = [&](size_t member) { return slot + layout.entry + member + 16; };
    image.Put(slot, id);
    image.Put(slot + layout.entry,
              Entry{.pg_id = 1,
                    .group = group,
                    .collective_seq_id = id + 1,
                    .profiling_name = names[id - 1],
                    .traceback = traceback,
                    .start_event = 1,
                    .created_ns = 10 * id,
                    .is_p2p = id == 2,
                    .input_dims = {inside(offsetof(Entry, input_dims)), 1, 4, {2}},
                    .input_dtypes = dtypes,
                    .output_dims = {inside(offsetof(Entry, output_dims)), 1, 4, {1}},
                    .output_dtypes = dtypes,
                    .sizes = {inside(offsetof(Entry, sizes)), 3, 8, {2, 3, 6}},
                    .retired = id == 1});
  }
  const uint64_t end = ring + kSlots * layout.SlotBytes();
  image.Put(kImageSubject,
            Recorder{.entries = {ring, end, end}, .capacity = kSlots, .next = 1, .count = 4});
  return image.bytes;
}

}  // namespace hangscope::fuzz
