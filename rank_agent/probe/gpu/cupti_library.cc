#include "rank_agent/probe/gpu/cupti_library.h"

#include <dlfcn.h>
#include <link.h>

#include <stdexcept>
#include <string_view>

namespace hangscope::probe {
namespace {

// The path of the first loaded library whose file name begins so, or an empty one.
std::string LoadedLibrary(std::string_view beginning) {
  struct Search {
    std::string_view beginning;
    const char* path = "";
  } search{beginning};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* state) {
        auto& wanted = *static_cast<Search*>(state);
        const std::string_view path = library->dlpi_name;
        if (!path.substr(path.rfind('/') + 1).starts_with(wanted.beginning)) return 0;
        wanted.path = library->dlpi_name;
        return 1;
      },
      &search);
  return search.path;
}

void* OpenCupti() {
  if (!IsLoaded("libcuda.so")) throw std::runtime_error("the process uses no GPU");
  if (const std::string loaded = LoadedLibrary("libcupti"); !loaded.empty()) {
    if (void* library = dlopen(loaded.c_str(), RTLD_NOLOAD | RTLD_LAZY)) return library;
  }
  // CUPTI must be at least as new as the runtime, and no newer than the driver.
  const bool older = IsLoaded("libcudart.so.12");
  for (const char* name : {older ? "libcupti.so.12" : "libcupti.so.13", "libcupti.so.12"}) {
    if (void* library = dlopen(name, RTLD_LAZY)) return library;
  }
  throw std::runtime_error(
      "libcupti.so.13 or .12 was not found: add its folder to the job's LD_LIBRARY_PATH");
}

}  // namespace

bool IsLoaded(std::string_view beginning) {
  return !LoadedLibrary(beginning).empty();
}

Cupti::Cupti() : library_(OpenCupti()) {}

bool Cupti::HasUser() const {
  auto* const ask =
      reinterpret_cast<CUptiResult (*)(uint8_t*)>(dlsym(library_, "cuptiIsTracingSessionRunning"));
  uint8_t running = 0;
  return ask != nullptr && ask(&running) == CUPTI_SUCCESS && running != 0;
}

void* Cupti::Find(const char* name) const {
  if (void* function = dlsym(library_, name)) return function;
  throw std::runtime_error(std::string("its CUPTI has no ") + name);
}

void Cupti::Check(CUptiResult result, const std::string& doing) const {
  if (result == CUPTI_SUCCESS) return;
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    throw std::runtime_error(
        "another tool holds CUPTI, such as Nsight, or torch.profiler once it has run; --torch "
        "records kernels too");
  }
  const char* text = "an unknown error";
  get_result_string(result, &text);
  throw std::runtime_error("CUPTI could not " + doing + " (" + text + ")");
}

}  // namespace hangscope::probe
