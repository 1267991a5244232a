// Reads Python stacks from outside a process, so it works whether the process runs, holds the GIL
// for ever or is stopped. One thread at a time may use a reader.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "rank_agent/inspect/python/python_objects.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

class PythonReader {
 public:
  static constexpr size_t kMaxFrames = 20000;
  static constexpr size_t kMaxThreads = 4096;

  struct Thread {
    uint64_t id = 0;  // the kernel's, or on Python 3.10 pthread's
    bool main = false;
    uint64_t state = 0;  // the address of its PyThreadState
  };
  // Indices into Frames(), innermost first, so that sampling builds no strings.
  using FrameIds = std::vector<uint32_t>;

  // The frames that one call of the interpreter's C loop is running.
  struct Run {
    size_t end;        // one past its outermost frame
    uint64_t c_stack;  // an address within that call's own C frame
  };
  struct ThreadStack {
    Stack frames;
    std::vector<Run> runs;  // innermost first
  };
  // From its `threading.Thread`, if it has one.
  struct Identity {
    std::string name;
    pid_t id = 0;         // the kernel's, as the process itself sees it; 0 if unknown
    uint64_t object = 0;  // that `threading.Thread`
  };
  // The objects that a frame refers to.
  struct Scope {
    Frame frame;
    PythonObjects::Members variables;  // its locals, and the globals that its code names
    std::vector<std::string> names;    // of the globals and attributes that its code uses
    // Its value stack. The first part has the exits of its `with` blocks. The second has the call
    // that it is making, and beyond that whatever earlier ones have left.
    std::vector<uint64_t> entered;
    std::vector<uint64_t> operands;
  };

  // All of these throw Error. `process` or `memory` must outlive the reader.
  explicit PythonReader(const ProcessView& process);
  PythonReader(const ProcessMemory& memory, const PythonRuntime& runtime);
  // The main thread comes first.
  std::vector<Thread> Threads() const;
  FrameIds ReadFrames(const Thread& thread);
  ThreadStack ReadStack(const Thread& thread);
  Identity Identify(const Thread& thread);
  // Its `most` innermost frames. One that it leaves meanwhile may come empty, or with freed
  // objects.
  std::vector<Scope> Scopes(const Thread& thread, size_t most);
  uint64_t PthreadOf(const Thread& thread) const {
    return memory_.Word(thread.state + layout_.thread_id);
  }
  const PythonObjects& Objects() const { return objects_; }
  // For a place that a traceback has kept.
  Frame FrameAt(uint64_t code, int64_t instruction);
  // The `state` of the thread that holds the GIL, or 0.
  uint64_t GilHolder() const;
  // ReadFrames, with a frame for the garbage collector on top while this thread runs that.
  FrameIds SampleFrames(const Thread& thread);

  const std::vector<Frame>& Frames() const { return frames_; }

 private:
  struct Code {
    // What tells it from another code object that later takes its address.
    std::array<uint64_t, 4> identity{};
    std::string function;
    std::string file;
    std::string line_table;
    int first_line = 0;
    std::unordered_map<int64_t, uint32_t> frame_by_instruction;
  };

  struct Walk {
    FrameIds ids;
    std::vector<Run> runs;
    std::vector<uint64_t> addresses;
  };

  std::vector<Thread> TryThreads() const;
  uint64_t InnermostFrame(const Thread& thread) const;
  Walk TryFrames(const Thread& thread);
  Scope ScopeAt(uint64_t frame, uint32_t id) const;
  void LocateRuns(const Thread& thread, std::vector<Run>& runs) const;
  MemoryBlock CodeHeader(uint64_t address) const;
  Code& CodeAt(uint64_t address, const MemoryBlock& header);
  int64_t InstructionOf(const MemoryBlock& frame, uint64_t code, const MemoryBlock& header) const;
  uint32_t Intern(Code& code, int64_t instruction);

  const ProcessMemory& memory_;
  const PythonRuntime runtime_;
  const PythonLayout layout_;
  const PythonObjects objects_;
  std::unordered_map<uint64_t, Code> codes_;
  std::vector<Frame> frames_;
  std::map<Frame, uint32_t> frame_ids_;
};

}  // namespace hangscope
