#include <dlfcn.h>

#include "rank_agent/launcher/doctor/checks.h"
#include "rank_agent/launcher/doctor/child.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope::doctor {
namespace {

using namespace std::chrono_literals;
using enum Outcome;

constexpr char kDriver[] = "libcuda.so.1";
constexpr char kMountDriver[] =
    "Install NVIDIA's driver libraries; give a container them with --gpus all or --nv.";

// The types of these interfaces are ints, so their headers are not needed. Throws Error.
template <typename... Args>
void Call(void* library, const char* name, Args... args) {
  auto* function = reinterpret_cast<int (*)(Args...)>(dlsym(library, name));
  if (function == nullptr) throw Error("it has no {}", name);
  if (const int code = function(args...)) throw Error("{} fails with error {}", name, code);
}

// In a child, since a broken driver can hang or crash its caller. Nothing if it cannot be loaded.
std::optional<Check> Ask(const char* name, std::string (*describe)(void*), const char* remedy) {
  constexpr int kNotLoaded = 1;
  Child child([&] {
    void* library = dlopen(name, RTLD_LAZY);
    if (library == nullptr) return kNotLoaded;
    WriteAll(STDOUT_FILENO, describe(library));
    return 0;
  });
  const auto status = child.Finish(60s);
  if (status == kNotLoaded) return std::nullopt;
  if (status == 0) return Check{kOk, fmt::format("{}, {}", name, child.LastLine())};
  return Check{
      kFailed,
      fmt::format("{} loads, but {}", name, status ? child.LastLine() : "hangs or crashes"),
      remedy};
}

bool HasDriver() {
  return Ask(
             kDriver, [](void*) { return std::string(); }, "")
      .has_value();
}

Check Missing(const std::string& detail, const std::string& remedy) {
  return HasDriver() ? Check{kWarning, detail, remedy}
                     : Check{kSkipped, "it needs NVIDIA's driver"};
}

}  // namespace

Check CheckGpuSupport() {
#if HANGSCOPE_HAS_CUPTI
  return {kOk, "built with the CUDA headers"};
#else
  return {kWarning, "built without the CUDA headers, so profiles show no GPU kernels",
          "For GPU jobs, install the wheel, or build again where CUPTI's headers are."};
#endif
}

Check CheckDriver() {
  const auto describe = [](void* library) {
    int version = 0;
    int devices = 0;
    Call(library, "cuDriverGetVersion", &version);
    Call(library, "cuInit", 0U);
    Call(library, "cuDeviceGetCount", &devices);
    return fmt::format("CUDA {}.{}, {}", version / 1000, version % 1000 / 10,
                       Count(devices, "GPU"));
  };
  if (access("/dev/nvidiactl", F_OK) != 0) {
    const auto check = Ask(kDriver, describe, "Run this on a node that has a GPU.");
    if (!check)
      return {kSkipped, "this host has no NVIDIA GPU or driver, which a CPU job does not need"};
    return {std::min(check->outcome, kWarning), check->detail, check->remedy};
  }
  return Ask(kDriver, describe,
             "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES; after a driver's update, reboot.")
      .value_or(Check{kFailed, "this host has an NVIDIA GPU, and libcuda.so.1 cannot be loaded",
                      kMountDriver});
}

Check CheckNvml() {
  const auto describe = [](void* library) {
    char version[96] = "";
    Call(library, "nvmlInit_v2");
    Call(library, "nvmlSystemGetDriverVersion", &version[0], unsigned{sizeof(version)});
    return fmt::format("driver {}", version);
  };
  if (auto check = Ask("libnvidia-ml.so.1", describe, "Check `nvidia-smi`, which uses it too."))
    return {std::min(check->outcome, kWarning), check->detail, check->remedy};
  return Missing("libnvidia-ml.so.1 cannot be loaded, so the state of GPUs is unknown",
                 kMountDriver);
}

Check CheckCupti(const Facts& facts) {
  if (facts.contains("cupti")) return {kOk, facts.at("cupti") + ", which PyTorch loads"};
  const auto describe = [](void* library) {
    uint32_t version = 0;
    Call(library, "cuptiGetVersion", &version);
    return fmt::format("API version {}", version);
  };
  const char* remedy = "Put the CUDA Toolkit's extras/CUPTI/lib64 on LD_LIBRARY_PATH.";
  for (const char* name : {"libcupti.so.13", "libcupti.so.12", "libcupti.so"}) {
    if (auto check = Ask(name, describe, remedy)) return *check;
  }
  return Missing("libcupti cannot be loaded, so profiles show no GPU kernels", remedy);
}

Check CheckNccl(const Facts& facts) {
  if (facts.contains("nccl")) return {kOk, fmt::format("version {}, in PyTorch", facts.at("nccl"))};
  const auto describe = [](void* library) {
    int version = 0;
    Call(library, "ncclGetVersion", &version);
    return fmt::format("version {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  };
  const char* remedy = "Install a CUDA build of PyTorch, or put libnccl.so.2 on LD_LIBRARY_PATH.";
  if (auto check = Ask("libnccl.so.2", describe, remedy)) return *check;
  return Missing("neither PyTorch nor the loader has it", remedy);
}

}  // namespace hangscope::doctor
