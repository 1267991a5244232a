#include "rank_agent/inspect/python/python_reader.h"

#include <algorithm>
#include <utility>

#include "rank_agent/inspect/python/python_lines.h"

namespace hangscope {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kMaxLineTableBytes = 16 << 20;
constexpr size_t kMaxCachedCodes = 1 << 16;
// Frames with this owner or a later one mark an entry from C, and run no Python code.
constexpr uint8_t kFirstShimOwner = 3;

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

}  // namespace

PythonReader::PythonReader(const ProcessView& process)
    : PythonReader(process.memory, FindPythonRuntime(process)) {}

PythonReader::PythonReader(const ProcessMemory& memory, const PythonRuntime& runtime)
    : memory_(memory),
      runtime_(runtime),
      layout_(LayoutOf(runtime_, memory_)),
      objects_(memory_, runtime_, layout_) {}

std::vector<PythonReader::Thread> PythonReader::Threads() const {
  return Retrying([&] { return TryThreads(); });
}

PythonReader::FrameIds PythonReader::ReadFrames(const Thread& thread) {
  return Retrying([&] { return TryFrames(thread).ids; });
}

PythonReader::ThreadStack PythonReader::ReadStack(const Thread& thread) {
  return Retrying([&] {
    Walk walk = TryFrames(thread);
    if (layout_.thread_cframe) LocateRuns(thread, walk.runs);
    ThreadStack stack{{}, std::move(walk.runs)};
    for (const uint32_t id : walk.ids) stack.frames.push_back(frames_[id]);
    return stack;
  });
}

void PythonReader::LocateRuns(const Thread& thread, std::vector<Run>& runs) const {
  uint64_t cframe = memory_.Word(thread.state + *layout_.thread_cframe);
  for (Run& run : runs) {
    run.c_stack = cframe;
    if (cframe != 0) cframe = memory_.Word(cframe + *layout_.cframe_previous);
  }
}

PythonReader::Identity PythonReader::Identify(const Thread& thread) {
  Identity identity{.id = layout_.thread_native_id ? static_cast<pid_t>(thread.id) : 0};
  if (thread.main) return identity;
  try {
    // A thread that `threading` has started runs within its own object's _bootstrap(self).
    const Walk walk = Retrying([&] { return TryFrames(thread); });
    if (walk.ids.empty() || frames_[walk.ids.back()].function != "_bootstrap") return identity;
    const uint64_t self = identity.object =
        memory_.Word(walk.addresses.back() + layout_.frame_locals) & ~kReferenceTags;
    if (identity.id == 0)
      identity.id =
          static_cast<pid_t>(objects_.Integer(objects_.Attribute(self, "_native_id")).value_or(0));
    identity.name = objects_.Text(objects_.Attribute(self, "_name"));
  } catch (const TornRead&) {
    // It has just ended, or its class keeps attributes in a way of its own.
  }
  return identity;
}

Frame PythonReader::FrameAt(uint64_t code, int64_t instruction) {
  return frames_[Intern(CodeAt(code, CodeHeader(code)), instruction)];
}

uint64_t PythonReader::GilHolder() const {
  uint64_t base = runtime_.state;
  if (runtime_.minor_version >= 12) base = memory_.Word(base + layout_.runtime_interpreters);
  if (base == 0 || memory_.Object<int32_t>(base + layout_.gil_locked) != 1) return 0;
  return memory_.Word(base + layout_.gil_holder);
}

PythonReader::FrameIds PythonReader::SampleFrames(const Thread& thread) {
  FrameIds ids = ReadFrames(thread);
  const uint64_t interpreter = memory_.Word(runtime_.state + layout_.runtime_interpreters);
  if (ids.empty() || interpreter == 0 ||
      memory_.Object<int32_t>(interpreter + layout_.interpreter_collecting) != 1)
    return ids;
  // Without a GIL, a collection stops every thread.
  if (const uint64_t holder = GilHolder(); holder != 0 && holder != thread.state) return ids;
  Code collector{.function = "(garbage collection)", .file = std::string(kGarbageCollector)};
  ids.insert(ids.begin(), Intern(collector, 0));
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

PythonReader::Walk PythonReader::TryFrames(const Thread& thread) {
  const size_t frame_bytes =
      Reach({layout_.frame_previous, layout_.frame_code, layout_.frame_instruction,
             layout_.frame_owner, layout_.frame_copy_index});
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

  Walk walk;
  FrameIds& ids = walk.ids;
  uint64_t landmark = 0;  // moved at each power of two, which finds a loop in a torn chain
  for (size_t steps = 1; address != 0 && ids.size() < kMaxFrames; ++steps) {
    if (address == landmark) throw TornRead();
    if ((steps & (steps - 1)) == 0) landmark = address;
    if (address < copy_start || address - copy_start > kPageBytes ||
        address - copy_start + frame_bytes > copy.size())
      copy_up_to(address);
    const MemoryBlock frame = copy.Part(address - copy_start, frame_bytes);
    const uint64_t here = std::exchange(address, frame.At(layout_.frame_previous));
    if (layout_.frame_owner && frame.At<uint8_t>(*layout_.frame_owner) >= kFirstShimOwner) {
      walk.runs.push_back({ids.size(), here});
      continue;
    }

    const uint64_t code_address = frame.At(layout_.frame_code) & ~kReferenceTags;
    const MemoryBlock header = CodeHeader(code_address);
    Code& code = CodeAt(code_address, header);
    // From 3.13 a constructor's call has a shim under it, which tracebacks leave out too.
    if (code.file != "__init__") {
      ids.push_back(Intern(code, InstructionOf(frame, code_address, header)));
      walk.addresses.push_back(here);
    }
    if (layout_.thread_cframe &&
        (!layout_.frame_is_entry || frame.At<uint8_t>(*layout_.frame_is_entry) != 0))
      walk.runs.push_back({ids.size(), 0});
  }
  if (address != 0) {
    Code marker{.function = fmt::format("(frames beyond {} left out)", kMaxFrames)};
    ids.push_back(Intern(marker, 0));
  }
  return walk;
}

MemoryBlock PythonReader::CodeHeader(uint64_t address) const {
  return memory_.Block(address, Reach({layout_.code_file, layout_.code_name, layout_.code_lines,
                                       layout_.code_first_line, layout_.code_copies}));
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
  Code code{identity, objects_.Text(name), objects_.Text(file),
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

}  // namespace hangscope
