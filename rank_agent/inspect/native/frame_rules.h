// How to get from a frame to its caller: DWARF call frame information, which libdw decodes.
//
// We apply the rules ourselves, since libdwfl's unwinder needs tables of its own for each process,
// and takes a register that it does not know for the end of the stack.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "rank_agent/inspect/proc/registers.h"

struct Dwarf_CFI_s;
struct Elf;

namespace hangscope {

struct FrameRules {
  struct Operation {
    uint8_t code;
    uint64_t first;
    uint64_t second;
  };
  using Expression = std::vector<Operation>;
  // Nothing for an address that cannot be read.
  using ReadWord = std::function<std::optional<uint64_t>(uint64_t)>;

  // Nothing if that needs a register or memory that is not known.
  std::optional<Registers> Caller(const Registers& registers, const ReadWord& read) const;
  // The frame pointer points at the saved one, with the return address just above.
  bool UsesFrameRecord() const;

  Expression frame_address;
  std::vector<std::pair<int, Expression>> saved;  // other registers keep their values
  int return_register = 0;
  bool outermost = false;
  bool signal_frame = false;  // so the caller was interrupted, and its pc follows no call
};

class FrameRulesReader {
 public:
  explicit FrameRulesReader(Elf* elf);
  FrameRulesReader(const FrameRulesReader&) = delete;
  ~FrameRulesReader();

  std::shared_ptr<const FrameRules> At(uint64_t address) const;

 private:
  Dwarf_CFI_s* const table_;
};

}  // namespace hangscope
