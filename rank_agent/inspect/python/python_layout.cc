#include "rank_agent/inspect/python/python_layout.h"

namespace hangscope {
namespace {

constexpr int kOldest = 10;
constexpr int kNewest = 15;

// Each number is `offsetof` against that version's headers.
constexpr PythonLayout kPython310 = {.runtime_interpreters = 32,
                                     .interpreter_next = 0,
                                     .interpreter_threads = 8,
                                     .thread_next = 8,
                                     .thread_frame = 24,
                                     .thread_id = 176,
                                     .frame_previous = 24,
                                     .frame_code = 32,
                                     .frame_instruction = 96,
                                     .code_file = 104,
                                     .code_name = 112,
                                     .code_lines = 120,
                                     .code_first_line = 40,
                                     .object_type = 8,
                                     .bytes_size = 16,
                                     .bytes_data = 32,
                                     .text_length = 16,
                                     .text_state = 32,
                                     .text_ascii_data = 48,
                                     .text_wide_data = 72,
                                     .gil_locked = 368,
                                     .gil_holder = 360,
                                     .interpreter_collecting = 816,
                                     .frame_locals = 352,
                                     .code_local_names = 72,
                                     .type_shared_keys = 872,
                                     .thread_cframe = 48,
                                     .cframe_previous = 8};

constexpr PythonLayout kPython311 = {.runtime_interpreters = 40,
                                     .interpreter_next = 0,
                                     .interpreter_threads = 16,
                                     .thread_next = 8,
                                     .thread_frame = 56,
                                     .thread_id = 152,
                                     .frame_previous = 48,
                                     .frame_code = 32,
                                     .frame_instruction = 56,
                                     .code_file = 112,
                                     .code_name = 120,
                                     .code_lines = 136,
                                     .code_first_line = 72,
                                     .object_type = 8,
                                     .bytes_size = 16,
                                     .bytes_data = 32,
                                     .text_length = 16,
                                     .text_state = 32,
                                     .text_ascii_data = 48,
                                     .text_wide_data = 72,
                                     .gil_locked = 376,
                                     .gil_holder = 368,
                                     .interpreter_collecting = 848,
                                     .frame_locals = 72,
                                     .code_local_names = 96,
                                     .type_shared_keys = 872,
                                     .thread_native_id = 160,
                                     .frame_owner = 69,
                                     .code_instructions = 184,
                                     .cframe_frame = 8,
                                     .thread_cframe = 56,
                                     .cframe_previous = 16,
                                     .frame_is_entry = 68};

constexpr PythonLayout kPython312 = {.runtime_interpreters = 40,
                                     .interpreter_next = 0,
                                     .interpreter_threads = 72,
                                     .thread_next = 8,
                                     .thread_frame = 56,
                                     .thread_id = 136,
                                     .frame_previous = 8,
                                     .frame_code = 0,
                                     .frame_instruction = 56,
                                     .code_file = 112,
                                     .code_name = 120,
                                     .code_lines = 136,
                                     .code_first_line = 68,
                                     .object_type = 8,
                                     .bytes_size = 16,
                                     .bytes_data = 32,
                                     .text_length = 16,
                                     .text_state = 32,
                                     .text_ascii_data = 40,
                                     .text_wide_data = 56,
                                     .gil_locked = 1056,
                                     .gil_holder = 1048,
                                     .interpreter_collecting = 312,
                                     .frame_locals = 72,
                                     .code_local_names = 96,
                                     .type_shared_keys = 880,
                                     .thread_native_id = 144,
                                     .frame_owner = 70,
                                     .code_instructions = 192,
                                     .cframe_frame = 0};

// From 3.13, _PyRuntime opens with a table of offsets, whose own layout differs by version.
PythonLayout PublishedLayout(const PythonRuntime& runtime, const ProcessMemory& memory) {
  constexpr size_t kTableBytes = 1024;
  constexpr size_t kMaxOffset = 1 << 20;
  const MemoryBlock table = memory.Block(runtime.state, kTableBytes);
  // Takes the entry's position in the tables of 3.13, 3.14 and 3.15.
  const auto entry = [&](size_t in_313, size_t in_314, size_t in_315) {
    const size_t positions[] = {in_313, in_314, in_315};
    const size_t offset = table.At(positions[runtime.minor_version - 13]);
    if (offset > kMaxOffset) throw Error("its interpreter's table of offsets is not one we know");
    return offset;
  };
  PythonLayout layout = {.runtime_interpreters = entry(40, 40, 40),
                         .interpreter_next = entry(64, 64, 64),
                         .interpreter_threads = entry(72, 72, 72),
                         .thread_next = entry(168, 192, 192),
                         .thread_frame = entry(184, 208, 208),
                         .thread_id = entry(192, 216, 240),
                         .frame_previous = entry(232, 256, 320),
                         .frame_code = entry(240, 264, 328),
                         .frame_instruction = entry(248, 272, 336),
                         .code_file = entry(280, 320, 384),
                         .code_name = entry(288, 328, 392),
                         .code_lines = entry(304, 344, 408),
                         .code_first_line = entry(312, 352, 416),
                         .object_type = entry(360, 408, 472),
                         .bytes_size = entry(520, 600, 696),
                         .bytes_data = entry(528, 608, 704),
                         .text_length = entry(552, 632, 728),
                         .text_state = entry(544, 624, 720),
                         .text_ascii_data = entry(560, 640, 736),
                         .gil_locked = entry(136, 144, 144),
                         .gil_holder = entry(144, 152, 152),
                         .interpreter_collecting = entry(80, 88, 88) + entry(576, 656, 760),
                         .frame_locals = entry(256, 280, 344),
                         .code_local_names = entry(328, 368, 432),
                         .thread_native_id = entry(200, 224, 248),
                         .frame_owner = entry(264, 288, 352),
                         .code_instructions = entry(344, 384, 448),
                         .tuple_items = entry(408, 456, 552)};
  layout.text_wide_data = layout.text_ascii_data + 16;
  const bool free_threaded = entry(16, 16, 16) != 0;
  if (free_threaded) layout.object_header = 32;
  layout.type_shared_keys = layout.object_header + (runtime.minor_version < 15 ? 864 : 872);
  if (free_threaded && runtime.minor_version >= 14) {
    layout.frame_copy_index = entry(0, 304, 368);
    layout.code_copies = entry(0, 392, 456);
    layout.text_kind_shift = 8;
  }
  return layout;
}

}  // namespace

PythonLayout LayoutOf(const PythonRuntime& runtime, const ProcessMemory& memory) {
  const int minor = runtime.minor_version;
  if (minor < kOldest || minor > kNewest) {
    throw Error("it runs Python 3.{}{}, and this hangscope reads 3.{} to 3.{}", minor,
                minor < kOldest ? " or older" : "", kOldest, kNewest);
  }
  constexpr PythonLayout kTabled[] = {kPython310, kPython311, kPython312};
  return minor <= 12 ? kTabled[minor - kOldest] : PublishedLayout(runtime, memory);
}

}  // namespace hangscope
