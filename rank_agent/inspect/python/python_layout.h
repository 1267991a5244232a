// Where CPython keeps what a stack needs.
#pragma once

#include <cstddef>
#include <optional>

#include "rank_agent/inspect/python/python_runtime.h"

namespace hangscope {

// From 3.14 a reference keeps flags in its lowest bits.
inline constexpr uint64_t kReferenceTags = 3;

// Byte offsets into the interpreter's structures, on 64-bit Linux.
struct PythonLayout {
  size_t runtime_interpreters, interpreter_next, interpreter_threads;
  size_t thread_next, thread_frame, thread_id;
  size_t frame_previous, frame_code, frame_instruction;
  size_t code_file, code_name, code_lines, code_first_line;
  size_t object_type, bytes_size, bytes_data;
  size_t text_length, text_state, text_ascii_data, text_wide_data;
  // The GIL lies in the runtime up to 3.11, and then in the interpreter.
  size_t gil_locked, gil_holder;
  size_t interpreter_collecting;
  size_t frame_locals, code_local_names, type_shared_keys;

  // 3.10 has none of these, and counts instructions where later versions point at them.
  std::optional<size_t> thread_native_id, frame_owner, code_instructions;
  // 3.11 and 3.12 reach the frame through one more structure.
  std::optional<size_t> cframe_frame;
  // Free-threaded builds from 3.14 give each thread its own copy of the instructions.
  std::optional<size_t> frame_copy_index, code_copies;
  // Up to 3.11, the chain of those structures marks where C code entered the interpreter.
  std::optional<size_t> thread_cframe, cframe_previous, frame_is_entry;
  int text_kind_shift = 2;
  size_t object_header = 16;
  size_t tuple_items = 24;
};

// Throws Error for a version that we cannot read.
PythonLayout LayoutOf(const PythonRuntime& runtime, const ProcessMemory& memory);

}  // namespace hangscope
