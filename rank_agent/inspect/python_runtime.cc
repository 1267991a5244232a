#include "rank_agent/inspect/python_runtime.h"

#include "rank_agent/inspect/module.h"
#include "rank_agent/inspect/process.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

// The program itself, then any libpython. A static interpreter may have a second, unused one.
std::vector<const Mapping*> Candidates(const ProcessView& process) {
  const std::string executable = ExecutablePath(process.pid);
  std::vector<const Mapping*> found;
  for (const Mapping& mapping : process.Mappings()) {
    if (!mapping.executable) continue;
    if (executable == std::string(mapping.path) + (mapping.deleted ? " (deleted)" : "")) {
      found.insert(found.begin(), &mapping);
    } else if (BaseName(mapping.path).starts_with("libpython")) {
      found.push_back(&mapping);
    }
  }
  return found;
}

}  // namespace

PythonRuntime FindPythonRuntime(const ProcessView& process) {
  bool replaced = false;
  for (const Mapping* mapping : Candidates(process)) {
    const auto module = Module::At(process, *mapping);
    const auto state = module ? module->Exported("_PyRuntime") : std::nullopt;
    const auto code_type = module ? module->Exported("PyCode_Type") : std::nullopt;
    replaced |= mapping->deleted && BaseName(mapping->path).starts_with("libpython");
    if (!state || !code_type) continue;
    const uint64_t bias = module->Bias(*mapping);
    // Py_Version came with 3.11, and Py_NewRef with 3.10.
    int minor = module->Exported("Py_NewRef") ? 10 : 9;
    if (const auto version = module->Exported("Py_Version"))
      minor = static_cast<int>(process.memory.Word(bias + *version) >> 16 & 0xff);
    return {bias + *state, bias + *code_type, minor};
  }
  if (replaced)
    throw Error("its libpython was replaced on disk, and only root can read the old one");
  throw Error("it runs no Python interpreter");
}

}  // namespace hangscope
