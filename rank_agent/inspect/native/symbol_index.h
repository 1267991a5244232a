// Names for the addresses of one ELF file. libdwfl's own lookup scans every symbol each time, which
// takes a tenth of a second on a torch stack.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct Dwarf;
struct Elf;

namespace hangscope {

std::string Demangle(std::string_view symbol);

struct Symbol {
  std::string name;  // demangled; empty if there is none
  uint64_t start = 0;
  std::string file;  // only from debug information within the module itself
  int line = 0;
};

class SymbolIndex {
 public:
  explicit SymbolIndex(Elf* elf);
  SymbolIndex(const SymbolIndex&) = delete;
  ~SymbolIndex();

  Symbol At(uint64_t address, bool with_line);

 private:
  struct Function {
    uint64_t start;
    uint64_t size;
    const char* name;
  };

  Elf* const elf_;
  std::vector<Function> functions_;
  std::optional<Dwarf*> dwarf_;
};

std::optional<uint64_t> FindExported(Elf* elf, std::string_view name);
std::optional<uint64_t> FindVariable(Elf* elf, std::string_view start, std::string_view end);

}  // namespace hangscope
