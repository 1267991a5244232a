#include "collector/analysis/source_files.h"

#include <algorithm>

#include "schemas/text.h"

namespace hangscope {
namespace {

std::optional<std::string_view> WithinPackages(std::string_view path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = path.rfind(folder);
    if (at != path.npos) return path.substr(at + folder.size());
  }
  return std::nullopt;
}

std::optional<std::string_view> WithinStandardLibrary(std::string_view path) {
  for (const std::string_view folder : {"/lib/python3.", "/lib64/python3."}) {
    const size_t at = path.rfind(folder);
    if (at != path.npos) return path.substr(path.find('/', at + folder.size()) + 1);
  }
  return std::nullopt;
}

bool IsStandard(std::string_view path) {
  return path.starts_with("<frozen ") || (WithinStandardLibrary(path) && !WithinPackages(path));
}

// Where torch is built from source, it lies outside site-packages.
std::optional<std::string_view> WithinTorch(std::string_view path) {
  if (const auto installed = WithinPackages(path)) {
    return installed->starts_with("torch/") ? std::optional(installed->substr(6)) : std::nullopt;
  }
  for (const std::string_view part : {"distributed/", "autograd/", "nn/", "utils/", "cuda/", "_"}) {
    const size_t at = path.rfind("/torch/" + std::string(part));
    if (at != path.npos) return path.substr(at + 7);
  }
  return std::nullopt;
}

// Python's, torch's and our own, and what torch.compile and torch.fx generate.
bool IsRuntime(const Frame& frame) {
  const std::string_view path = frame.file;
  const bool generated = (path.starts_with('<') && path != "<string>" && path != "<stdin>") ||
                         path.find("/torchinductor_") != path.npos;
  return path.empty() || generated || IsStandard(path) || WithinTorch(path) ||
         path.find("/_hangscope/") != path.npos;
}

// Which frames of this stack are the user's.
auto UserTest(const Stack& stack) {
  const auto own_file = [](const Frame& frame) {
    // pip's stub for a console script, or multiprocessing's for a child, is nobody's code.
    const bool stub = frame.function == "<module>" &&
                      (frame.file == "<string>" ||
                       frame.file.ends_with("/bin/" + std::string(BaseName(frame.file))));
    return !IsRuntime(frame) && !WithinPackages(frame.file) && !stub;
  };
  const bool has_own_files = std::ranges::any_of(stack, own_file);
  return [=](const Frame& frame) { return has_own_files ? own_file(frame) : !IsRuntime(frame); };
}

bool InC10d(const Frame& frame) {
  return WithinTorch(frame.file) == "distributed/distributed_c10d.py";
}

}  // namespace

std::string_view ShortPath(std::string_view path) {
  return WithinPackages(path).value_or(WithinStandardLibrary(path).value_or(path));
}

Stack UserFrames(const Stack& stack) {
  Stack frames;
  std::ranges::copy_if(stack, std::back_inserter(frames), UserTest(stack));
  return frames;
}

std::optional<Frame> InnermostUserFrame(const Stack& stack) {
  const auto frame = std::ranges::find_if(stack, UserTest(stack));
  return frame == stack.end() ? std::nullopt : std::optional(*frame);
}

std::string LibraryCall(const Stack& stack) {
  auto frame = std::ranges::find_if(stack, UserTest(stack));
  // Decorators say nothing of what was called.
  while (frame != stack.begin()) {
    --frame;
    if (frame->function == "wrapper" || frame->function == "make_group") continue;
    std::string_view module = BaseName(frame->file);
    module = module.substr(0, module.rfind(".py"));
    return (InC10d(*frame) ? "dist" : std::string(module)) + "." + frame->function;
  }
  return "";
}

bool InCommunication(const Stack& stack) {
  constexpr std::string_view kWaitingFiles[] = {
      "distributed/distributed_c10d.py", "distributed/utils.py", "distributed/rendezvous.py",
      "distributed/_functional_collectives.py", "distributed/elastic/utils/store.py"};
  // A rank that is leaving waits for nobody.
  if (stack.empty() || stack.front().function == "destroy_process_group") return false;
  return std::ranges::count(kWaitingFiles, WithinTorch(stack.front().file).value_or("")) > 0;
}

bool InInitProcessGroup(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.function == "init_process_group" && InC10d(frame);
  });
}

bool InDeviceWait(const Stack& stack) {
  const std::string_view file = stack.empty() ? "" : WithinTorch(stack.front().file).value_or("");
  return file.starts_with("cuda/") || file.starts_with("accelerator/");
}

bool OutsideCommunication(const Stack& stack) {
  if (stack.empty()) return false;
  const std::string_view file = stack.front().file;
  return IsStandard(file) || WithinTorch(file).value_or("").starts_with("utils/data/");
}

}  // namespace hangscope
