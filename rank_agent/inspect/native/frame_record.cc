#include "rank_agent/inspect/native/frame_record.h"

namespace hangscope {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kSearchedBytes = 16 << 10;
#else
constexpr uint64_t kSearchedBytes = 0;
#endif

// The address that an instruction which ends at `end` names by its last four bytes.
uint64_t Relative(const ProcessMemory& memory, uint64_t end) {
  return end + memory.Object<int32_t>(end - 4);
}

// A call of another library's function goes through a stub: [endbr64] [bnd] jmp *slot(%rip).
uint64_t PastStub(const ProcessMemory& memory, uint64_t address) {
  uint64_t at = address;
  for (const std::string_view prefix : {"\xf3\x0f\x1e\xfa", "\xf2"}) {
    if (memory.Read(at, prefix.size()) == prefix) at += prefix.size();
  }
  return memory.Read(at, 2) == "\xff\x25" ? memory.Word(Relative(memory, at + 6)) : address;
}

}  // namespace

uint64_t CalleeOf(const ProcessMemory& memory, uint64_t return_address) {
  if (kSearchedBytes == 0) return 0;
  try {
    const std::string call = memory.Read(return_address - 6, 2);
    if (call == "\xff\x15") return memory.Word(Relative(memory, return_address));
    return call[1] == '\xe8' ? PastStub(memory, Relative(memory, return_address)) : 0;
  } catch (const TornRead&) {
    return 0;
  }
}

std::optional<uint64_t> FindFrameRecord(const ProcessView& process,
                                        const FrameRules::ReadWord& read, uint64_t sp,
                                        uint64_t earliest, uint64_t latest) {
  for (uint64_t place = sp; place != sp + kSearchedBytes; place += sizeof(uint64_t)) {
    const auto return_address = read(place + sizeof(uint64_t));
    if (!return_address) break;
    if (process.CodeAt(*return_address) == nullptr) continue;
    const uint64_t callee = CalleeOf(process.memory, *return_address);
    if (callee >= earliest && callee <= latest) return place;
  }
  return std::nullopt;
}

}  // namespace hangscope
