#include "rank_agent/inspect/python/python_runtime.h"

#include "rank_agent/inspect/native/module.h"
#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/text.h"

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

PythonRuntime Search(const ProcessView& process) {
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

}  // namespace

PythonRuntime FindPythonRuntime(const ProcessView& process) {
  constexpr size_t kMostKept = 4096;
  static std::mutex mutex;
  static auto& known = *new std::map<std::tuple<pid_t, uint64_t, uint64_t>, PythonRuntime>;
  // The environment moves when the process execs.
  const ProcessStat stat = ReadStat(process.pid).value_or(ProcessStat{});
  const std::tuple key(process.pid, stat.start_ticks, stat.environment_span.first);
  std::unique_lock lock(mutex);
  if (known.contains(key)) return known[key];
  lock.unlock();
  const PythonRuntime runtime = Search(process);
  lock.lock();
  if (known.size() == kMostKept) known.clear();
  // Someone who may not trace it is not told where that lies.
  if (stat.environment_span.first != 0) known[key] = runtime;
  return runtime;
}

}  // namespace hangscope
