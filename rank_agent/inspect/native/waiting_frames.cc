#include "rank_agent/inspect/native/waiting_frames.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "rank_agent/inspect/native/frame_record.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/system_call.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// As deep as ThreadImage copies.
constexpr uint64_t kSearchedStackBytes = 256 << 10;
constexpr int kMostTries = 512;

bool IsOneOf(std::string_view path, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(
      starts, [&](std::string_view start) { return BaseName(path).starts_with(start); });
}

Stack FramesOf(NativeStack stack) {
  Stack frames;
  for (NativeStack::Entry& entry : stack.entries) frames.push_back(std::move(entry.frame));
  return frames;
}

// Where the thread's stack begins. glibc keeps any but the first thread's descriptor there, and has
// given the kernel an address within it.
uint64_t StackTop(const ProcessView& process, pid_t thread) {
  if (thread == process.pid) {
    const auto stack = std::ranges::find(process.Mappings(), "[stack]", &Mapping::path);
    return stack == process.Mappings().end() ? 0 : stack->end;
  }
  uint64_t list = 0;
  size_t size = 0;
  return syscall(SYS_get_robust_list, thread, &list, &size) == 0 ? list : 0;
}

bool SpinsToWait(const Mapping& code) {
  return code.executable &&
         (IsGpuLibrary(code.path) || IsOneOf(code.path, {"libnccl", "librccl", "libmpi"}));
}

// Whether some frame's caller has in fact called another function. Libraries pass calls on with
// jumps, so that says nothing unless the function is the program's own.
bool IsLeftOver(const ProcessView& process, const NativeStack& stack) {
  const std::string program = ExecutablePath(process.pid);
  for (size_t i = 0; i + 1 < stack.entries.size(); ++i) {
    const NativeStack::Entry& caller = stack.entries[i + 1];
    if (caller.frame.module != program || caller.in_interpreter) continue;
    const uint64_t callee = CalleeOf(process.memory, caller.pc);
    const Mapping* code = process.CodeAt(callee);
    const uint64_t found = stack.entries[i].function;
    if (code != nullptr && code->path == program && found != 0 && found != callee) return true;
  }
  return false;
}

}  // namespace

std::optional<NativeStack> SearchRunningStack(const ProcessView& process, Unwinder& unwinder,
                                              pid_t thread) try {
  if (std::ranges::none_of(process.Mappings(), SpinsToWait)) return {};
  const uint64_t top = StackTop(process, thread);
  const Mapping* mapping = top == 0 ? nullptr : process.MappingAbove(top - 1);
  if (mapping == nullptr || mapping->start >= top) return {};
  const uint64_t bottom = top - std::min(top - mapping->start, kSearchedStackBytes);
  const MemoryBlock words = process.memory.Block(bottom, top - bottom);
  int tries = 0;
  for (size_t at = 0; at + sizeof(uint64_t) <= words.size() && tries < kMostTries;
       at += sizeof(uint64_t)) {
    const Mapping* code = process.CodeAt(words.At(at));
    if (code == nullptr || !SpinsToWait(*code)) continue;
    ++tries;
    // As they were inside the call instruction that pushed this word.
    Registers registers{.pc = words.At(at) - 1};
    registers.values[kStackPointer] = bottom + at + sizeof(uint64_t);
    NativeStack stack = unwinder.Unwind(ThreadImage(process, registers));
    if (stack.end == NativeStack::kWhole && !IsLeftOver(process, stack)) return stack;
  }
  return {};
} catch (const TornRead&) {
  return {};
}

NativeStack UnwindSleepingStack(const ProcessView& process, Unwinder& unwinder,
                                const ThreadImage& image) try {
  constexpr uint64_t kLargestFrame = 4096;
  NativeStack known = unwinder.Unwind(image);
  if (known.end != NativeStack::kLacksRegister) return known;
  const uint64_t bottom = known.entries.back().stack_end;
  for (uint64_t place = bottom; place < bottom + kLargestFrame; place += sizeof(uint64_t)) {
    const auto returns_by = [&](uint64_t offset) {
      return process.CodeAt(image.Word(place + offset).value_or(0)) != nullptr;
    };
    // libffi, through which ctypes calls, keeps two more words below its return address.
    if (!returns_by(8) && !returns_by(24)) continue;
    Registers registers = image.Top();
    registers.values[kFramePointer] = place;
    NativeStack stack = unwinder.Unwind(ThreadImage(process, registers));
    if (stack.end == NativeStack::kWhole && !IsLeftOver(process, stack)) return stack;
  }
  return known;
} catch (const TornRead&) {
  return unwinder.Unwind(image);
}

Stack FindWaitingFrames(const ProcessView& process, Unwinder& unwinder, pid_t thread) try {
  if (const auto call = SystemCall::Of(process.pid, thread))
    return FramesOf(
        UnwindSleepingStack(process, unwinder, ThreadImage(process, call->KnownRegisters())));
  return FramesOf(SearchRunningStack(process, unwinder, thread).value_or(NativeStack()));
} catch (const TornRead&) {
  return {};
}

Stack FramesAbove(const ProcessView& process, const Registers& registers) try {
  return FramesOf(Unwinder(process).Unwind(ThreadImage(process, registers)));
} catch (const TornRead&) {
  return {};
}

bool IsGpuLibrary(std::string_view path) {
  return IsOneOf(path, {"libcuda.", "libcudart", "libamdhip", "libhsa-runtime"});
}

bool InFunction(const Stack& frames, std::string_view name) {
  return std::ranges::any_of(frames,
                             [&](const Frame& frame) { return frame.function.starts_with(name); });
}

bool InGpuLibrary(const Stack& frames) {
  const auto innermost = std::ranges::find_if(frames, [](const Frame& frame) {
    return !IsOneOf(frame.module, {"libc.", "libc-", "libpthread", "libstdc++", "[vdso]"});
  });
  return innermost != frames.end() && IsGpuLibrary(innermost->module);
}

}  // namespace hangscope
