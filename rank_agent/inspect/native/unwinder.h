// Turns a thread's registers and stack into native frames. One thread at a time may use it.
#pragma once

#include <map>
#include <vector>

#include "rank_agent/inspect/native/module.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

// The top of a thread's stack, copied while the thread stood still.
class ThreadImage {
 public:
  // Throws TornRead.
  ThreadImage(const ProcessView& process, const Registers& registers);

  const Registers& Top() const { return registers_; }
  // What lies beyond the copy changes seldom, and is read from the process.
  std::optional<uint64_t> Word(uint64_t address) const;

 private:
  const ProcessMemory* memory_;
  Registers registers_;
  uint64_t start_;
  MemoryBlock copy_;
};

struct NativeStack {
  struct Entry {
    Frame frame;
    uint64_t stack_end;  // its own part of the stack lies below this
    bool in_interpreter;
    uint64_t pc;
    uint64_t function;  // where that begins; 0 without a symbol
  };
  enum End { kWhole, kLacksRegister, kLacksRules };

  std::vector<Entry> entries;  // innermost first
  End end = kWhole;
};

class Unwinder {
 public:
  explicit Unwinder(const ProcessView& process) : process_(process) {}

  NativeStack Unwind(const ThreadImage& image);

 private:
  struct Code {
    std::shared_ptr<Module> module;
    uint64_t bias = 0;
    std::string path;
    bool interpreter = false;
  };

  const Code& CodeOf(const Mapping& mapping);

  const ProcessView& process_;
  std::map<const Mapping*, Code> code_;
};

}  // namespace hangscope
