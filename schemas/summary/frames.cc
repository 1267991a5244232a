#include "schemas/summary/frames.h"

#include <algorithm>
#include <array>
#include <span>

#include "schemas/base/text.h"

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

// Apart from the C and C++ runtimes, and CUDA's and NCCL's, which are often linked into it.
bool IsProgramsOwn(const Frame& frame) {
  const std::string_view module = BaseName(frame.module);
  if (!frame.Native() || module == kUnreadFrames || module.starts_with('[') ||
      module.starts_with("python") || module.find(".so") != module.npos)
    return false;
  return std::ranges::none_of(std::array{"_", "std::", "cuda", "libcudart", "nccl"},
                              [&](const char* start) { return frame.function.starts_with(start); });
}

bool InOwnFile(const Frame& frame) {
  // pip's stub for a console script, or multiprocessing's for a child, is nobody's code.
  const bool stub = frame.function == "<module>" &&
                    (frame.file == "<string>" ||
                     frame.file.ends_with("/bin/" + std::string(BaseName(frame.file))));
  return !IsRuntime(frame) && !WithinPackages(frame.file) && !stub;
}

bool RunsOwnFiles(const Stack& stack) {
  return std::ranges::any_of(stack, InOwnFile);
}

// Which frames of this stack are the user's.
auto UserTest(const Stack& stack) {
  const bool has_own_files = RunsOwnFiles(stack);
  const bool native = IsNativeProgram(stack);
  return [=](const Frame& frame) {
    return native ? IsProgramsOwn(frame) : has_own_files ? InOwnFile(frame) : !IsRuntime(frame);
  };
}

bool InC10d(const Frame& frame) {
  return WithinTorch(frame.file) == "distributed/distributed_c10d.py";
}

bool IsWaitingLibrary(std::string_view file) {
  return IsStandard(file) || WithinTorch(file).value_or("").starts_with("utils/data/");
}

const Frame& InnermostPython(const Stack& stack) {
  static const Frame kNone;
  const auto frame = std::ranges::find(stack, false, &Frame::Native);
  return frame == stack.end() ? kNone : *frame;
}

// Whether the native code that Python has called has one of these in a function's or module's name.
bool InNativeCode(const Stack& stack, std::initializer_list<std::string_view> marks) {
  for (auto frame = stack.begin(); frame != stack.end() && frame->Native(); ++frame) {
    for (const std::string_view mark : marks) {
      if (frame->function.find(mark) != std::string::npos ||
          frame->module.find(mark) != std::string::npos)
        return true;
    }
  }
  return false;
}

std::span<const Frame> CalledByUser(const Stack& stack) {
  return {stack.begin(), std::ranges::find_if(stack, UserTest(stack))};
}

}  // namespace

bool IsRuntime(const Frame& frame) {
  const std::string_view path = frame.file;
  const bool generated = (path.starts_with('<') && path != "<string>" && path != "<stdin>") ||
                         path.find("/torchinductor_") != path.npos;
  return frame.Native() || path.empty() || generated || IsStandard(path) || WithinTorch(path) ||
         WithinPackages(path).value_or("").starts_with("ray/") ||
         path.find("/_hangscope/") != path.npos;
}

std::string_view ShortPath(std::string_view path) {
  return WithinPackages(path).value_or(WithinStandardLibrary(path).value_or(path));
}

std::string_view LibraryPath(std::string_view path) {
  constexpr std::string_view kTorch = "torch/";
  if (const auto rest = WithinTorch(path))
    return path.substr(path.size() - rest->size() - kTorch.size());
  return WithinPackages(path).value_or("");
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

Stack SteadyFrames(const Stack& stack) {
  Stack frames;
  for (const Frame& frame : stack) {
    if (!frame.Native() && !(frames.empty() && IsWaitingLibrary(frame.file)))
      frames.push_back(frame);
  }
  return frames;
}

std::string LibraryCall(const Stack& stack) {
  auto frame = std::ranges::find_if(stack, UserTest(stack));
  if (frame != stack.begin() && IsNativeProgram(stack)) return frame[-1].function;
  // Decorators say nothing of what was called.
  while (frame != stack.begin()) {
    --frame;
    if (frame->Native() || frame->function == "wrapper" || frame->function == "make_group")
      continue;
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
  const Frame& top = InnermostPython(stack);
  // A rank that is leaving waits for nobody.
  if (top.function == "destroy_process_group") return false;
  // Importing torch runs those files and libraries too.
  if (top.file.starts_with("<frozen importlib") ||
      (top.function == "<module>" && WithinTorch(top.file)))
    return false;
  return std::ranges::count(kWaitingFiles, WithinTorch(top.file).value_or("")) > 0 ||
         InNativeCode(stack, {"c10d::", "gloo::", "/libnccl", "/librccl", "/libmpi"});
}

bool InInitProcessGroup(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.function == "init_process_group" && InC10d(frame);
  });
}

bool InDeviceWait(const Stack& stack) {
  const std::string_view file = WithinTorch(InnermostPython(stack).file).value_or("");
  return file.starts_with("cuda/") || file.starts_with("accelerator/") ||
         InNativeCode(stack, {"/libcuda", "/libamdhip"});
}

bool IsNativeProgram(const Stack& stack) {
  return std::ranges::all_of(stack, &Frame::Native) && std::ranges::any_of(stack, IsProgramsOwn) &&
         !InNativeCode(stack, {"/libpython", "_PyEval_"});
}

bool InConditionWait(const Stack& stack) {
  return InNativeCode(stack, {"pthread_cond_wait"});
}

bool InBackward(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.function == "backward" && WithinTorch(frame.file) == "autograd/__init__.py";
  });
}

bool InDistributedCheckpoint(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return WithinTorch(frame.file).value_or("").starts_with("distributed/checkpoint/");
  });
}

bool InShutdown(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.function == "_shutdown" && ShortPath(frame.file) == "threading.py";
  });
}

bool InImport(const Stack& stack) {
  return std::ranges::any_of(stack,
                             [](const Frame& frame) { return frame.function == "_find_and_load"; });
}

bool InCompiler(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    const auto file = WithinTorch(frame.file);
    return file == "_dynamo/convert_frame.py" ||
           (file == "_inductor/compile_fx.py" &&
            frame.function.find("compile") != std::string::npos);
  });
}

bool OutsideCommunication(const Stack& stack) {
  if (IsWaitingLibrary(InnermostPython(stack).file)) return true;
  return !stack.empty() && stack.front().Native() && !InCommunication(stack) &&
         !InDeviceWait(stack) && !InNativeCode(stack, {"/libtorch", "/libc10", kUnreadFrames});
}

bool JoinsThread(const Stack& stack) {
  constexpr std::string_view kCalls[] = {"join",     "result",    "as_completed",
                                         "shutdown", "_run_once", "_wait_for_tstate_lock"};
  return std::ranges::any_of(CalledByUser(stack), [&](const Frame& frame) {
    return !frame.Native() && (std::ranges::count(kCalls, frame.function) > 0 ||
                               ShortPath(frame.file).starts_with("concurrent/"));
  });
}

bool AwaitsOtherThreads(const Stack& stack) {
  const auto runs_children = [](const Frame& frame) {
    const std::string_view file = ShortPath(frame.file);
    return file == "subprocess.py" || file == "multiprocessing/pool.py";
  };
  return JoinsThread(stack) || std::ranges::any_of(CalledByUser(stack), runs_children) ||
         (OutsideCommunication(stack) && InNativeCode(stack, {"-packages/"}));
}

bool MayWakeAnother(const Stack& stack, bool joins) {
  constexpr std::string_view kBystanders[] = {"tqdm/",   "wandb/",      "tensorboard",
                                              "mlflow/", "sentry_sdk/", "ray/"};
  if (RunsOwnFiles(stack) || InCommunication(stack)) return true;
  return !InnermostPython(stack).file.empty() &&
         std::ranges::none_of(stack, [&](const Frame& frame) {
           const std::string_view file = WithinPackages(frame.file).value_or("");
           return (!joins && WithinTorch(frame.file)) ||
                  std::ranges::any_of(kBystanders,
                                      [&](auto name) { return file.starts_with(name); });
         });
}

bool InMultiprocessing(const Stack& stack) {
  return ShortPath(InnermostPython(stack).file).starts_with("multiprocessing/");
}

bool InDataLoader(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return WithinTorch(frame.file).value_or("").starts_with("utils/data/");
  });
}

bool WaitsForChild(const Stack& stack) {
  return std::ranges::any_of(CalledByUser(stack), [](const Frame& frame) {
    const std::string_view file = ShortPath(frame.file);
    return file == "subprocess.py" || file.starts_with("multiprocessing/") ||
           file.starts_with("concurrent/") ||
           WithinTorch(frame.file).value_or("").starts_with("utils/data/");
  });
}

bool JoinsProcesses(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    const std::string_view file = ShortPath(frame.file);
    if (file == "subprocess.py") return frame.function == "wait" || frame.function == "communicate";
    return WithinTorch(frame.file) == "distributed/launcher/api.py" ||
           (frame.function == "join" &&
            (file == "multiprocessing/process.py" || file == "torch/multiprocessing/spawn.py"));
  });
}

bool RunsCommand(const Stack& stack) {
  return std::ranges::any_of(
      stack, [](const Frame& frame) { return ShortPath(frame.file) == "subprocess.py"; });
}

bool InRayTrainBarrier(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return ShortPath(frame.file) == "ray/train/v2/_internal/execution/collective_impl.py" ||
           (ShortPath(frame.file).starts_with("ray/train/") &&
            frame.function == "_sync_checkpoint_dir_name_across_ranks");
  });
}

bool AwaitsRayTasks(const Stack& stack) {
  const Frame& top = InnermostPython(stack);
  return top.function == "main_loop" && ShortPath(top.file) == "ray/_private/worker.py";
}

}  // namespace hangscope
