#include "rank_agent/inspect/python_reader.h"

#include <algorithm>

#include "rank_agent/inspect/python_lines.h"

namespace hangscope {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kMaxTextLength = 4096;
constexpr uint64_t kMaxLineTableBytes = 16 << 20;
constexpr size_t kMaxCachedCodes = 1 << 16;
// Frames with this owner or a later one mark an entry from C, and run no Python code.
constexpr uint8_t kFirstShimOwner = 3;
// From 3.14 a reference keeps flags in its lowest bits.
constexpr uint64_t kReferenceTags = 3;

auto Retrying(auto read) {
  constexpr int kAttempts = 20;
  for (int attempt = 1; attempt < kAttempts; ++attempt) {
    try {
      return read();
    } catch (const TornRead&) {
    }
  }
  return read();
}

// How much to copy to have all these fields.
size_t Reach(std::initializer_list<std::optional<size_t>> offsets) {
  return std::max(offsets).value_or(0) + sizeof(uint64_t);
}

void AppendUtf8(uint32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int continuations = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xff80 >> continuations | code >> (6 * continuations)));
  for (int i = continuations - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | (code >> (6 * i) & 0x3f)));
  }
}

}  // namespace

PythonReader::PythonReader(pid_t pid)
    : pid_(pid),
      memory_(pid),
      runtime_(FindPythonRuntime(pid, memory_)),
      layout_(LayoutOf(runtime_, memory_)) {}

std::vector<PythonReader::Thread> PythonReader::Threads() const {
  return Retrying([&] { return TryThreads(); });
}

PythonReader::FrameIds PythonReader::ReadFrames(const Thread& thread) {
  return Retrying([&] { return TryFrames(thread); });
}

Stack PythonReader::MainStack() {
  const std::vector<Thread> threads = Threads();
  if (threads.empty()) throw Error("its interpreter is starting or has shut down");
  Stack stack;
  for (const uint32_t id : ReadFrames(threads.front())) stack.push_back(frames_[id]);
  return stack;
}

std::vector<pid_t> PythonReader::ThreadsInPython() {
  std::vector<pid_t> ids = {pid_};
  if (!layout_.thread_native_id) return ids;
  for (const Thread& thread : Threads()) {
    try {
      if (!thread.main && !TryFrames(thread).empty()) ids.push_back(static_cast<pid_t>(thread.id));
    } catch (const TornRead&) {
      // It has just ended.
    }
  }
  return ids;
}

std::vector<PythonReader::Thread> PythonReader::TryThreads() const {
  const size_t id_offset = layout_.thread_native_id.value_or(layout_.thread_id);
  std::vector<Thread> threads;
  size_t steps = 0;
  for (uint64_t interpreter = memory_.Word(runtime_.state + layout_.runtime_interpreters);
       interpreter != 0; interpreter = memory_.Word(interpreter + layout_.interpreter_next)) {
    if (++steps > kMaxThreads) throw TornRead();
    for (uint64_t state = memory_.Word(interpreter + layout_.interpreter_threads); state != 0;) {
      if (++steps > kMaxThreads) throw TornRead();
      const MemoryBlock block = memory_.Block(state, Reach({layout_.thread_next, id_offset}));
      threads.push_back({.id = block.At(id_offset), .state = state});
      state = block.At(layout_.thread_next);
    }
  }
  // Both lists have the newest first, so the thread that started the interpreter is last.
  std::ranges::reverse(threads);
  if (!threads.empty()) threads.front().main = true;
  return threads;
}

uint64_t PythonReader::InnermostFrame(const Thread& thread) const {
  const uint64_t address = memory_.Word(thread.state + layout_.thread_frame);
  return layout_.cframe_frame && address != 0 ? memory_.Word(address + *layout_.cframe_frame)
                                              : address;
}

PythonReader::FrameIds PythonReader::TryFrames(const Thread& thread) {
  const size_t frame_bytes =
      Reach({layout_.frame_previous, layout_.frame_code, layout_.frame_instruction,
             layout_.frame_owner, layout_.frame_copy_index});
  const size_t code_bytes = Reach({layout_.code_file, layout_.code_name, layout_.code_lines,
                                   layout_.code_first_line, layout_.code_copies});
  // Callers lie just below their callees, so one read has many frames from one moment. If the
  // thread has meanwhile called or returned, the innermost may be another call's.
  constexpr int kTries = 4;
  uint64_t address = 0;
  uint64_t copy_start = 0;
  MemoryBlock copy("");
  const auto copy_up_to = [&](uint64_t frame) {
    copy_start = frame - frame % kPageBytes;
    copy = memory_.Block(copy_start, frame - copy_start + frame_bytes);
  };
  for (int tries = 0; tries < kTries; ++tries) {
    const uint64_t innermost = InnermostFrame(thread);
    if (innermost == address) break;
    address = innermost;
    if (address != 0) copy_up_to(address);
  }

  FrameIds ids;
  uint64_t landmark = 0;  // moved at each power of two, which finds a loop in a torn chain
  for (size_t steps = 1; address != 0 && ids.size() < kMaxFrames; ++steps) {
    if (address == landmark) throw TornRead();
    if ((steps & (steps - 1)) == 0) landmark = address;
    if (address < copy_start || address - copy_start > kPageBytes ||
        address - copy_start + frame_bytes > copy.size())
      copy_up_to(address);
    const MemoryBlock frame = copy.Part(address - copy_start, frame_bytes);
    address = frame.At(layout_.frame_previous);
    if (layout_.frame_owner && frame.At<uint8_t>(*layout_.frame_owner) >= kFirstShimOwner) continue;

    const uint64_t code_address = frame.At(layout_.frame_code) & ~kReferenceTags;
    const MemoryBlock header = memory_.Block(code_address, code_bytes);
    Code& code = CodeAt(code_address, header);
    // From 3.13 a constructor's call has a shim under it, which tracebacks leave out too.
    if (code.file != "__init__")
      ids.push_back(Intern(code, InstructionOf(frame, code_address, header)));
  }
  if (address != 0) {
    Code marker{.function = fmt::format("(frames beyond {} left out)", kMaxFrames)};
    ids.push_back(Intern(marker, 0));
  }
  return ids;
}

PythonReader::Code& PythonReader::CodeAt(uint64_t address, const MemoryBlock& header) {
  if (header.At(layout_.object_type) != runtime_.code_type) throw TornRead();
  const std::array identity = {header.At(layout_.code_name), header.At(layout_.code_file),
                               header.At(layout_.code_lines),
                               uint64_t{header.At<uint32_t>(layout_.code_first_line)}};
  const auto cached = codes_.find(address);
  if (cached != codes_.end() && cached->second.identity == identity) return cached->second;

  const auto [name, file, lines, first_line] = identity;
  const uint64_t table_bytes = memory_.Word(lines + layout_.bytes_size);
  if (table_bytes > kMaxLineTableBytes) throw TornRead();
  Code code{identity, ReadText(name), ReadText(file),
            memory_.Read(lines + layout_.bytes_data, table_bytes), static_cast<int>(first_line)};
  if (codes_.size() >= kMaxCachedCodes) codes_.clear();
  return codes_[address] = std::move(code);
}

int64_t PythonReader::InstructionOf(const MemoryBlock& frame, uint64_t code,
                                    const MemoryBlock& header) const {
  if (!layout_.code_instructions) return frame.At<int32_t>(layout_.frame_instruction);
  uint64_t first = code + *layout_.code_instructions;
  if (layout_.frame_copy_index && layout_.code_copies) {
    // The array of copies opens with its length.
    const uint64_t slot = 1 + frame.At<uint32_t>(*layout_.frame_copy_index);
    first = memory_.Word(header.At(*layout_.code_copies) + slot * sizeof(uint64_t));
  }
  return static_cast<int64_t>(frame.At(layout_.frame_instruction) - first) / 2;
}

uint32_t PythonReader::Intern(Code& code, int64_t instruction) {
  const auto known = code.frame_by_instruction.find(instruction);
  if (known != code.frame_by_instruction.end()) return known->second;
  const auto line_of = layout_.code_instructions ? LineSincePython311 : LineInPython310;
  const Frame frame{code.function, code.file,
                    line_of(code.line_table, code.first_line, instruction)};
  const auto [entry, added] = frame_ids_.emplace(frame, frames_.size());
  if (added) frames_.push_back(frame);
  return code.frame_by_instruction[instruction] = entry->second;
}

std::string PythonReader::ReadText(uint64_t address) const {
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

}  // namespace hangscope
