// The part of PythonReader that reads what frames refer to.
#include <algorithm>

#include "rank_agent/inspect/python/python_reader.h"

namespace hangscope {
namespace {

// Each entry has a start, a length, a handler, and the depth of the stack there above a flag.
size_t DepthInHandlers(std::string_view table, int64_t instruction) {
  const auto next = [&] {
    int64_t number = 0;
    for (bool more = true; more && !table.empty() && number < INT32_MAX; table.remove_prefix(1)) {
      number = number << 6 | (table.front() & 63);
      more = (table.front() & 64) != 0;
    }
    return number;
  };
  while (!table.empty()) {
    const int64_t start = next();
    const int64_t end = start + next();
    next();
    const int64_t depth = next() >> 1;
    if (instruction >= start && instruction < end) return depth;
  }
  return 0;
}

// Python 3.10 keeps a stack of blocks in the frame instead.
size_t DepthInBlocks(const ProcessMemory& memory, uint64_t frame) {
  constexpr size_t kCount = 104;
  constexpr size_t kBlockBytes = 12;
  const MemoryBlock blocks = memory.Block(frame + kCount, 8 + 20 * kBlockBytes);
  const size_t count = blocks.At<uint32_t>(0);
  return count == 0 ? 0 : blocks.At<uint32_t>(4 + count * kBlockBytes);
}

}  // namespace

std::vector<PythonReader::Scope> PythonReader::Scopes(const Thread& thread, size_t most) {
  const Walk walk = TryFrames(thread);
  std::vector<Scope> scopes;
  for (size_t i = 0; i < walk.addresses.size() && i < most; ++i) {
    try {
      scopes.push_back(ScopeAt(walk.addresses[i], walk.ids[i]));
    } catch (const TornRead&) {
      scopes.push_back({frames_[walk.ids[i]]});
    }
  }
  return scopes;
}

PythonReader::Scope PythonReader::ScopeAt(uint64_t frame, uint32_t id) const {
  constexpr size_t kMostOperands = 64;
  constexpr uint64_t kMostTableBytes = 1 << 16;
  const int minor = runtime_.minor_version;
  const bool old = minor == 10;
  const MemoryBlock head = memory_.Block(frame, layout_.frame_locals);
  const uint64_t code = head.At(layout_.frame_code) & ~kReferenceTags;
  const MemoryBlock header = CodeHeader(code);
  Scope scope{frames_[id]};

  std::vector<uint64_t> locals = objects_.Items(memory_.Word(code + layout_.code_local_names));
  // Python 3.10 lists the cells and the free variables apart.
  for (const size_t offset : old ? std::vector<size_t>{16, 8} : std::vector<size_t>()) {
    std::ranges::copy(objects_.Items(memory_.Word(code + layout_.code_local_names + offset)),
                      std::back_inserter(locals));
  }
  const size_t room =
      std::min<size_t>(header.At<uint32_t>(layout_.code_first_line - (old ? 8 : 4)), kMostOperands);
  const MemoryBlock slots = memory_.Block(frame + layout_.frame_locals, 8 * (locals.size() + room));
  const auto slot = [&](size_t index) { return slots.At(8 * index) & ~kReferenceTags; };

  const auto globals = objects_.Entries(head.At(old ? 48 : minor == 11 ? 8 : 24));
  for (const uint64_t name : objects_.Items(objects_.Field(code, old ? 6 : 2))) {
    const auto global = globals.find(scope.names.emplace_back(objects_.Text(name)));
    if (global != globals.end()) scope.variables.insert(*global);
  }
  for (size_t i = 0; i < locals.size(); ++i) {
    const uint64_t object =
        objects_.TypeName(slot(i)) == "cell" ? objects_.Field(slot(i), 0) : slot(i);
    if (object != 0) scope.variables[objects_.Text(locals[i])] = object;
  }

  size_t depth = old ? DepthInBlocks(memory_, frame) : 0;
  if (!old) {
    const uint64_t table = objects_.Field(code, 3);
    const uint64_t bytes = std::min(memory_.Word(table + layout_.bytes_size), kMostTableBytes);
    depth = DepthInHandlers(memory_.Read(table + layout_.bytes_data, bytes),
                            InstructionOf(head, code, header));
  }
  for (size_t i = 0; i < room; ++i)
    (i < depth ? scope.entered : scope.operands).push_back(slot(locals.size() + i));
  return scope;
}

}  // namespace hangscope
