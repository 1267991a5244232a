#include "rank_agent/inspect/python_runtime.h"

#include <fcntl.h>
#include <gelf.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <memory>

#include "rank_agent/inspect/process.h"
#include "schemas/system.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

struct Module {
  std::string path;
  uint64_t start;
};

// The program itself, then any libpython. A static interpreter may have a second, unused one.
std::vector<Module> CandidateModules(pid_t pid) {
  constexpr size_t kMaxMapsBytes = 64 << 20;
  const std::string maps = ReadFile(ProcPath(pid, "maps"), kMaxMapsBytes).value_or("");
  const std::string executable = ExecutablePath(pid);
  std::vector<Module> modules;
  std::string_view previous;
  for (const std::string_view line : Split(maps, '\n')) {
    const size_t slash = line.find('/');
    if (slash == line.npos) continue;
    const std::string_view path = line.substr(slash);
    if (path == previous || (path != executable && !BaseName(path).starts_with("libpython")))
      continue;
    previous = path;
    uint64_t start = 0;
    std::from_chars(line.data(), line.data() + line.size(), start, 16);
    // Through /proc, so that both resolve in the process's own mount namespace.
    if (path == executable) {
      modules.insert(modules.begin(), {ProcPath(pid, "exe"), start});
    } else {
      modules.push_back({ProcPath(pid, "root") + std::string(path), start});
    }
  }
  return modules;
}

uint64_t LoadBias(Elf* elf, uint64_t start) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD) return start - (segment.p_vaddr - segment.p_offset);
  }
  return start;
}

// The addresses, in the process, of those of `names` that the module defines.
std::map<std::string_view, uint64_t> FindSymbols(const Module& module,
                                                 std::initializer_list<std::string_view> names) {
  [[maybe_unused]] static const unsigned once = elf_version(EV_CURRENT);
  const UniqueFd file(open(module.path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw Error("its interpreter's file cannot be read ({})", ErrnoText());
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.Get(), ELF_C_READ, nullptr),
                                                elf_end);
  const uint64_t bias = LoadBias(elf.get(), module.start);
  std::map<std::string_view, uint64_t> found;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(elf.get(), header.sh_link, symbol.st_name);
      if (name == nullptr || symbol.st_shndx == SHN_UNDEF) continue;
      const auto* wanted = std::ranges::find(names, std::string_view(name));
      if (wanted != names.end()) found[*wanted] = bias + symbol.st_value;
    }
  }
  return found;
}

}  // namespace

PythonRuntime FindPythonRuntime(pid_t pid, const ProcessMemory& memory) {
  for (const Module& module : CandidateModules(pid)) {
    auto symbols = FindSymbols(module, {"_PyRuntime", "PyCode_Type", "Py_Version", "Py_NewRef"});
    if (!symbols.contains("_PyRuntime") || !symbols.contains("PyCode_Type")) continue;
    // Py_Version came with 3.11, and Py_NewRef with 3.10.
    int minor = symbols.contains("Py_NewRef") ? 10 : 9;
    if (symbols.contains("Py_Version")) minor = (memory.Word(symbols["Py_Version"]) >> 16) & 0xff;
    return {symbols["_PyRuntime"], symbols["PyCode_Type"], minor};
  }
  throw Error("it runs no Python interpreter");
}

}  // namespace hangscope
