#include "rank_agent/inspect/native/unwinder.h"

#include "rank_agent/inspect/native/frame_record.h"
#include "rank_agent/inspect/proc/rank_claim.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr uint64_t kRedZoneBytes = 128;
constexpr uint64_t kMaxCopyBytes = 256 << 10;
constexpr size_t kMaxFrames = 100'000;

uint64_t CopySize(const ProcessView& process, uint64_t start) {
  const Mapping* stack = process.MappingAbove(start + kRedZoneBytes);
  return stack == nullptr ? 0 : std::min(stack->end - start, kMaxCopyBytes);
}

}  // namespace

ThreadImage::ThreadImage(const ProcessView& process, const Registers& registers)
    : memory_(&process.memory),
      registers_(registers),
      start_(registers.Sp() - kRedZoneBytes),
      copy_(memory_->Block(start_, CopySize(process, start_))) {}

std::optional<uint64_t> ThreadImage::Word(uint64_t address) const {
  try {
    const bool copied = address >= start_ && address - start_ + sizeof(uint64_t) <= copy_.size();
    return copied ? copy_.At(address - start_) : memory_->Word(address);
  } catch (const TornRead&) {
    return std::nullopt;
  }
}

const Unwinder::Code& Unwinder::CodeOf(const Mapping& mapping) {
  const auto [entry, added] = code_.try_emplace(&mapping);
  if (added) {
    auto module = Module::At(process_, mapping);
    const uint64_t bias = module ? module->Bias(mapping) : mapping.start - mapping.offset;
    entry->second = {std::move(module), bias,
                     std::string(mapping.path.empty() ? "[generated code]" : mapping.path),
                     IsPython(mapping.path) || BaseName(mapping.path).starts_with("libpython")};
  }
  return entry->second;
}

NativeStack Unwinder::Unwind(const ThreadImage& image) {
  const FrameRules::ReadWord read = [&](uint64_t address) { return image.Word(address); };
  NativeStack stack{.end = NativeStack::kLacksRules};
  Registers registers = image.Top();
  for (bool after_call = false; stack.entries.size() < kMaxFrames;) {
    // A return address may already belong to the next function.
    const uint64_t pc = registers.pc - (after_call ? 1 : 0);
    const Mapping* mapping = process_.CodeAt(pc);
    if (mapping == nullptr) break;
    const Code& code = CodeOf(*mapping);
    const uint64_t address = pc - code.bias;
    const Symbol symbol =
        code.module ? code.module->SymbolAt(address, !code.interpreter) : Symbol();
    NativeStack::Entry& entry = stack.entries.emplace_back(
        NativeStack::Entry{{symbol.name.empty() ? fmt::format("{:#x}", address) : symbol.name,
                            symbol.file.empty() ? code.path : symbol.file, symbol.line, code.path},
                           registers.Sp(),
                           code.interpreter,
                           registers.pc,
                           symbol.name.empty() ? 0 : symbol.start + code.bias});

    const auto rules = code.module ? code.module->RulesAt(address) : nullptr;
    if (!rules) break;
    if (rules->outermost) return {std::move(stack.entries), NativeStack::kWhole};
    if (rules->UsesFrameRecord() && !registers.values[kFramePointer]) {
      // Of a function with no symbol, we know only that it begins a little earlier.
      constexpr uint64_t kLongestUnnamed = 1024;
      const uint64_t start = symbol.start + code.bias;
      registers.values[kFramePointer] =
          symbol.name.empty()
              ? FindFrameRecord(process_, read, registers.Sp(), pc - kLongestUnnamed, pc)
              : FindFrameRecord(process_, read, registers.Sp(), start, start);
    }
    const auto caller = rules->Caller(registers, read);
    if (!caller) return {std::move(stack.entries), NativeStack::kLacksRegister};
    // A handler may run on a stack of its own, and on aarch64 a leaf function needs none.
    if (!rules->signal_frame && caller->Sp() < registers.Sp() + (after_call ? 1 : 0)) break;
    if (!rules->signal_frame) entry.stack_end = caller->Sp();
    after_call = !rules->signal_frame;
    registers = *caller;
  }
  return stack;
}

}  // namespace hangscope
