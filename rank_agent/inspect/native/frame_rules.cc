#include "rank_agent/inspect/native/frame_rules.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <span>

namespace hangscope {
namespace {

using Value = std::optional<uint64_t>;

FrameRules::Expression Copy(const Dwarf_Op* operations, size_t count) {
  FrameRules::Expression expression;
  for (const Dwarf_Op& operation : std::span(operations, count))
    expression.push_back({operation.atom, operation.number, operation.number2});
  return expression;
}

Value Combine(uint8_t code, uint64_t left, uint64_t right) {
  switch (code) {
    case DW_OP_plus:
      return left + right;
    case DW_OP_minus:
      return left - right;
    case DW_OP_mul:
      return left * right;
    case DW_OP_and:
      return left & right;
    case DW_OP_shl:
      return left << right % 64;
    case DW_OP_ge:
      return left >= right ? 1 : 0;
    default:
      return std::nullopt;
  }
}

// Knows the operations that compilers, linkers and libc use for frames.
Value Evaluate(const FrameRules::Expression& expression, const Registers& registers,
               Value frame_address, const FrameRules::ReadWord& read) {
  const auto register_plus = [&](uint64_t number, uint64_t offset) -> Value {
    if (number >= kRegisterCount || !registers.values[number]) return std::nullopt;
    return *registers.values[number] + offset;
  };
  std::vector<uint64_t> stack;
  const auto pop = [&] {
    const uint64_t top = stack.back();
    stack.pop_back();
    return top;
  };
  for (const auto& [code, first, second] : expression) {
    Value result;
    if (code == DW_OP_stack_value) continue;
    if (code == DW_OP_call_frame_cfa) {
      result = frame_address;
    } else if (code == DW_OP_bregx || code == DW_OP_regx) {
      result = register_plus(first, code == DW_OP_bregx ? second : 0);
    } else if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
      result = register_plus(code - DW_OP_breg0, first);
    } else if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
      result = code - DW_OP_lit0;
    } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
      result = first;
    } else if (!stack.empty() && (code == DW_OP_plus_uconst || code == DW_OP_deref)) {
      result = code == DW_OP_deref ? read(pop()) : pop() + first;
    } else if (stack.size() >= 2) {
      const uint64_t right = pop();
      result = Combine(code, pop(), right);
    }
    if (!result) return std::nullopt;
    stack.push_back(*result);
  }
  return stack.empty() ? Value() : stack.back();
}

}  // namespace

std::optional<Registers> FrameRules::Caller(const Registers& registers,
                                            const ReadWord& read) const {
  const Value address = Evaluate(frame_address, registers, std::nullopt, read);
  if (!address) return std::nullopt;
  Registers caller = registers;
  caller.values[kStackPointer] = address;
  for (const auto& [number, expression] : saved) {
    const Value result = Evaluate(expression, registers, address, read);
    const uint8_t last = expression.back().code;
    caller.values[number] =
        !result || last == DW_OP_stack_value || last == DW_OP_regx ? result : read(*result);
  }
  if (!caller.values[return_register]) return std::nullopt;
  // On aarch64 the upper bits may hold a signature.
  caller.pc = *caller.values[return_register] & ((1ULL << 48) - 1);
  return caller;
}

bool FrameRules::UsesFrameRecord() const {
  return frame_address.size() == 1 && frame_address[0].code == DW_OP_bregx &&
         frame_address[0].first == kFramePointer && frame_address[0].second == 16;
}

FrameRulesReader::FrameRulesReader(Elf* elf) : table_(dwarf_getcfi_elf(elf)) {}

FrameRulesReader::~FrameRulesReader() {
  dwarf_cfi_end(table_);
}

std::shared_ptr<const FrameRules> FrameRulesReader::At(uint64_t address) const {
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(table_, address, &frame) != 0) return nullptr;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
  FrameRules rules;
  rules.return_register = dwarf_frame_info(frame, nullptr, nullptr, &rules.signal_frame);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (rules.return_register < 0 || rules.return_register >= kRegisterCount ||
      dwarf_frame_cfa(frame, &operations, &count) != 0)
    return nullptr;
  rules.frame_address = Copy(operations, count);
  for (int number = 0; number < kRegisterCount; ++number) {
    Dwarf_Op room[3];
    if (dwarf_frame_register(frame, number, room, &operations, &count) != 0) return nullptr;
    if (count > 0) rules.saved.emplace_back(number, Copy(operations, count));
    const bool undefined = count == 0 && operations != nullptr;
    rules.outermost |= undefined && number == rules.return_register;
  }
  return std::make_shared<FrameRules>(std::move(rules));
}

}  // namespace hangscope
