#include "rank_agent/inspect/native/symbol_index.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <tuple>

namespace hangscope {
namespace {

constexpr size_t kMaxNameBytes = 4096;

void ForEachDefined(Elf* elf, uint32_t table_type, int symbol_type, auto visit) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != table_type) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr; ++i) {
      if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != symbol_type) continue;
      if (const char* name = elf_strptr(elf, header.sh_link, symbol.st_name)) visit(symbol, name);
    }
  }
}

// The call that the function itself makes, if the address lies in code inlined into it.
std::optional<Dwarf_Die> OutermostInlinedCall(Dwarf_Die parent, uint64_t address) {
  Dwarf_Die child;
  for (int more = dwarf_child(&parent, &child); more == 0; more = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag != DW_TAG_namespace && dwarf_haspc(&child, address) != 1) continue;
    if (tag == DW_TAG_inlined_subroutine) return child;
    if (const auto call = OutermostInlinedCall(child, address)) return call;
  }
  return std::nullopt;
}

void AddLine(Dwarf_Die& unit, uint64_t address, Symbol& symbol) {
  const char* file = nullptr;
  int line = 0;
  if (auto call = OutermostInlinedCall(unit, address)) {
    const auto number = [&](unsigned name) {
      Dwarf_Attribute attribute;
      Dwarf_Word value = 0;
      dwarf_formudata(dwarf_attr(&*call, name, &attribute), &value);
      return value;
    };
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&unit, &files, nullptr);
    file = dwarf_filesrc(files, number(DW_AT_call_file), nullptr, nullptr);
    line = static_cast<int>(number(DW_AT_call_line));
  } else if (Dwarf_Line* row = dwarf_getsrc_die(&unit, address)) {
    file = dwarf_linesrc(row, nullptr, nullptr);
    dwarf_lineno(row, &line);
  }
  if (file != nullptr && line > 0) std::tie(symbol.file, symbol.line) = std::pair(file, line);
}

}  // namespace

std::string Demangle(std::string_view symbol) {
  // What follows is a symbol's version, or the compiler's mark on a copy: "@GLIBC_2.2", ".cold".
  const std::string name(symbol.substr(0, symbol.find_first_of("@.", 1)));
  const std::unique_ptr<char, void (*)(void*)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  return std::string(plain ? plain.get() : name).substr(0, kMaxNameBytes);
}

SymbolIndex::SymbolIndex(Elf* elf) : elf_(elf) {
  // The full table, where there is one, holds the exported symbols too.
  for (const uint32_t type : {SHT_SYMTAB, SHT_DYNSYM}) {
    if (!functions_.empty()) break;
    ForEachDefined(elf, type, STT_FUNC, [&](const GElf_Sym& symbol, const char* name) {
      functions_.push_back({symbol.st_value, symbol.st_size, name});
    });
  }
  std::ranges::sort(functions_, {}, &Function::start);
}

SymbolIndex::~SymbolIndex() {
  dwarf_end(dwarf_.value_or(nullptr));
}

Symbol SymbolIndex::At(uint64_t address, bool with_line) {
  Symbol symbol;
  const Function* best = nullptr;
  // Of a function's names, the public one: "read" rather than "__libc_read".
  const auto obscurity = [](const Function& function) {
    return std::pair(std::strspn(function.name, "_"), std::strlen(function.name));
  };
  const auto after = std::ranges::upper_bound(functions_, address, {}, &Function::start);
  for (auto alias = after; alias != functions_.begin() && alias[-1].start == after[-1].start;
       --alias) {
    // Past a symbol's end lies a function that was stripped, and must not get its name.
    const Function& function = alias[-1];
    if (address - function.start < function.size &&
        (best == nullptr || obscurity(function) < obscurity(*best)))
      best = &function;
  }
  if (best != nullptr) symbol = {Demangle(best->name), best->start};
  if (!with_line) return symbol;

  if (!dwarf_) dwarf_ = dwarf_begin_elf(elf_, DWARF_C_READ, nullptr);
  Dwarf_Die unit;
  if (*dwarf_ != nullptr && dwarf_addrdie(*dwarf_, address, &unit) != nullptr)
    AddLine(unit, address, symbol);
  return symbol;
}

std::optional<uint64_t> FindExported(Elf* elf, std::string_view name) {
  std::optional<uint64_t> address;
  for (const int type : {STT_OBJECT, STT_FUNC}) {
    ForEachDefined(elf, SHT_DYNSYM, type, [&](const GElf_Sym& symbol, const char* its_name) {
      if (name == its_name) address = symbol.st_value;
    });
  }
  return address;
}

std::optional<uint64_t> FindVariable(Elf* elf, std::string_view start, std::string_view end) {
  std::optional<uint64_t> address;
  ForEachDefined(elf, SHT_SYMTAB, STT_OBJECT, [&](const GElf_Sym& symbol, std::string_view name) {
    if (name.starts_with(start) && name.ends_with(end)) address = symbol.st_value;
  });
  return address;
}

}  // namespace hangscope
