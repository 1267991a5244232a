// Everything that `stacks` says of one process: each thread's name, frames and state.
#pragma once

#include <optional>
#include <vector>

#include "rank_agent/inspect/mixed_stack.h"

namespace hangscope {

class ProcessStacks {
 public:
  struct Thread {
    pid_t id = 0;      // 0 if unknown
    std::string name;  // empty for the main one
    std::optional<PythonReader::Thread> python;
  };

  // Throws Error, which for a process that we may not read gives its state and the remedy.
  explicit ProcessStacks(pid_t pid);

  // One group for each thread, the main one first, all marked as `rank`'s. A process whose Python
  // frames cannot be read gets native ones and a note. Only of one that is `idle` is it worth
  // finding out which threads wait for the GPU. Throws Error.
  std::vector<StackGroup> Read(const StacksQuery& query, Rank rank, bool idle = false);
  // Those of the groups that Read has given.
  const std::vector<Thread>& ThreadsRead() const { return read_; }
  // See FindWaitingFrames. Empty for a thread that runs with the GIL, which PyTorch gives up to
  // wait.
  Stack WaitingFrames(const Thread& thread);
  // Whether a thread of PyTorch's backend is stuck asking CUDA about an event.
  bool EventQueryIsBlocked();
  // The kernel's ids of the main thread and of those that are running Python code.
  std::vector<pid_t> ThreadsInPython();
  // How many other threads are running, and not in a library whose waits spin.
  int ComputingThreads(const std::vector<pid_t>& apart_from);
  // Whether `main` is blocked while a thread without Python is in a collective of gloo or MPI.
  bool Delegates(const StackGroup& main);

  // For sampling: Python's threads as they are now, or else the main thread. All throw Error.
  std::vector<Thread> CurrentThreads();
  Thread MainThread();
  Stack ReadFrames(const Thread& thread, bool native, IfRunning if_running);
  const ProcessView& Process() const { return *process_; }
  // Why Python's frames cannot be read. While that is empty, there is a reader.
  const std::string& Note() const { return note_; }
  PythonReader& Python() { return *python_; }
  const PythonReader& Python() const { return *python_; }

 private:
  // The thread that runs a Ray worker's task stands for its main thread.
  std::vector<PythonReader::Thread> WithTaskFirst(std::vector<PythonReader::Thread> threads) const;
  Thread Identify(const PythonReader::Thread& thread);
  std::vector<Thread> OtherThreads(const Thread& main);
  // The id that we know a thread by, from the one that it has in its own pid namespace; or 0.
  pid_t OurIdFor(pid_t id);
  void NameLockOrKey(const Thread& thread, StackGroup& group);
  bool WaitsForGpu(const Thread& thread);
  bool WaitsForGpuInBackward(const Thread& main, const Stack& frames);
  StackGroup ReadThread(const Thread& thread, bool native, bool may_pause, Rank rank);

  const std::unique_ptr<const ProcessView> process_;
  Unwinder unwinder_;
  std::optional<PythonReader> python_;
  std::vector<PythonReader::Thread> python_threads_;
  uint64_t gil_holder_ = 0;
  uint64_t task_thread_ = 0;
  std::string note_;
  std::vector<Thread> read_;
  std::map<uint64_t, Thread> identified_;
  std::optional<std::map<pid_t, pid_t>> our_ids_;
};

}  // namespace hangscope
