#include "rank_agent/inspect/process_stacks.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "rank_agent/inspect/locks_and_keys.h"
#include "rank_agent/inspect/masking.h"
#include "rank_agent/inspect/native/waiting_frames.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/system_call.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::string StateName(const ProcessStat& stat) {
  if (stat.Stopped()) return std::string(kStopped);
  return std::string(stat.state == 'R' ? kRunning : stat.state == 'D' ? kDiskWait : kSleeping);
}

std::unique_ptr<const ProcessView> OpenOrExplain(pid_t pid) {
  try {
    return std::make_unique<ProcessView>(pid);
  } catch (const Error& error) {
    const auto stat = ReadStat(pid);
    if (!stat || stat->Dead()) throw;
    throw Error("its state is '{}', and {}", StateName(*stat), error.what());
  }
}

// A pending alarm cannot be seen from outside, only its handler.
bool AwaitsSignal(pid_t pid, std::string_view call) {
  return call == "pause" || call == "rt_sigsuspend"
             ? HasAnySignal(pid, "SigCgt", {SIGALRM, SIGUSR1, SIGUSR2, SIGHUP, SIGCHLD, SIGCONT})
             : HasAnySignal(pid, "SigCgt", {SIGALRM});
}

// Ray runs the tasks of a threaded or async actor, and Ray Train its function, beside a main thread
// that only waits. Returns the state of the oldest such thread, or 0.
uint64_t FindRayTask(PythonReader& python, const std::vector<PythonReader::Thread>& threads) {
  const auto in_ray = [](const Frame& frame) {
    return frame.file.find("-packages/ray/") != std::string::npos || frame.file.ends_with(".pyx");
  };
  const auto standard = [](const Frame& frame) {
    return frame.file.starts_with("<frozen ") ||
           (frame.file.find("/lib/python3.") != std::string::npos &&
            frame.file.find("-packages/") == std::string::npos);
  };
  const PythonReader::Thread* oldest = nullptr;
  for (const PythonReader::Thread& thread : threads) {
    Stack frames;
    try {
      frames = python.ReadStack(thread).frames;
    } catch (const TornRead&) {
      continue;  // It has just ended.
    }
    std::erase_if(frames, standard);
    if (std::ranges::all_of(frames, in_ray) || !in_ray(frames.back())) continue;
    if (thread.main) return 0;
    if (oldest == nullptr || thread.id < oldest->id) oldest = &thread;
  }
  return oldest == nullptr ? 0 : oldest->state;
}

bool InStoreWait(const Stack& frames) {
  constexpr std::string_view kWaits[] = {"c10d::TCPStore::get", "c10d::TCPStore::wait",
                                         "c10d::TCPStore::doWait", "c10d::FileStore::get",
                                         "c10d::FileStore::wait"};
  return std::ranges::any_of(kWaits, [&](auto name) { return InFunction(frames, name); });
}

}  // namespace

ProcessStacks::ProcessStacks(pid_t pid) : process_(OpenOrExplain(pid)), unwinder_(*process_) {
  try {
    python_threads_ = python_.emplace(*process_).Threads();
    if (python_threads_.empty()) throw Error("its interpreter is starting or has shut down");
    gil_holder_ = python_->GilHolder();
    if (KernelName(pid, pid).starts_with("ray::"))
      task_thread_ = FindRayTask(*python_, python_threads_);
    python_threads_ = WithTaskFirst(std::move(python_threads_));
  } catch (const Error& error) {
    python_threads_.clear();
    note_ = error.what();
  }
}

std::vector<PythonReader::Thread> ProcessStacks::WithTaskFirst(
    std::vector<PythonReader::Thread> threads) const {
  const auto task = std::ranges::find(threads, task_thread_, &PythonReader::Thread::state);
  if (task == threads.end()) return threads;
  std::swap(task->main, threads.front().main);
  std::swap(*task, threads.front());
  return threads;
}

pid_t ProcessStacks::OurIdFor(pid_t id) {
  const pid_t pid = process_->pid;
  if (!our_ids_) {
    // The field lists a thread's id in each namespace, the innermost last.
    const bool nested = ReadStatusField(pid, 0, "NSpid").find('\t') != std::string::npos;
    our_ids_.emplace();
    for (const pid_t ours : ListThreads(pid)) {
      const std::string ids = nested ? ReadStatusField(pid, ours, "NSpid") : "";
      (*our_ids_)[ParseInteger(Split(ids, '\t').back()).value_or(ours)] = ours;
    }
  }
  return our_ids_->contains(id) ? our_ids_->at(id) : 0;
}

ProcessStacks::Thread ProcessStacks::Identify(const PythonReader::Thread& thread) {
  auto [name, id, object] = python_->Identify(thread);
  if (thread.main && (id == 0 || id == process_->pid)) return {process_->pid, "", thread};
  const pid_t ours = OurIdFor(id);
  // After a fork, the main thread's state may still hold its parent's id.
  if (thread.main) return {ours == 0 ? process_->pid : ours, "", thread};
  if (name.empty()) name = ours == 0 ? "unnamed" : KernelName(process_->pid, ours);
  return {ours, name, thread};
}

std::vector<ProcessStacks::Thread> ProcessStacks::OtherThreads(const Thread& main) {
  std::vector<Thread> threads;
  for (const PythonReader::Thread& thread : python_threads_) {
    if (!thread.main) threads.push_back(Identify(thread));
  }
  for (const pid_t id : ListThreads(process_->pid)) {
    if (id != main.id && std::ranges::count(threads, id, &Thread::id) == 0 &&
        threads.size() < PythonReader::kMaxThreads)
      threads.push_back({id, KernelName(process_->pid, id)});
  }
  return threads;
}

StackGroup ProcessStacks::ReadThread(const Thread& thread, bool native, bool may_pause, Rank rank) {
  StackGroup group{.ranks = {rank}, .thread = thread.name};
  if (thread.python && thread.python->state == gil_holder_) group.holding_gil = {rank};
  bool sleeps = false;
  // Before the stack, since a pause changes it.
  if (const auto stat = thread.id == 0 ? std::nullopt : ReadStat(process_->pid, thread.id)) {
    ThreadState& state = group.states.emplace_back(ThreadState{{rank}, StateName(*stat)});
    if (const auto call =
            stat->state == 'R' ? std::nullopt : SystemCall::Of(process_->pid, thread.id)) {
      sleeps = true;
      state.call = call->Name();
      state.target = call->Target(*process_);
      state.timer_seconds = call->Timer(*process_);
      if (thread.id == process_->pid && AwaitsSignal(thread.id, state.call))
        state.timer_seconds = 0;
    }
  }
  group.frames = ReadFrames(thread, native,
                            may_pause                             ? IfRunning::kPause
                            : group.holding_gil.empty() || sleeps ? IfRunning::kSearch
                                                                  : IfRunning::kGiveUp);
  if (!group.states.empty()) NameLockOrKey(thread, group);
  return group;
}

void ProcessStacks::NameLockOrKey(const Thread& thread, StackGroup& group) try {
  constexpr double kLongestNapSeconds = 60;
  ThreadState& state = group.states.front();
  if (state.target.kind == Resource::kFileLock) {
    state.target.shared = IsOnSharedFileSystem(state.target.name);
    return;
  }
  if (!thread.python) return;
  const bool napping =
      state.call.ends_with("nanosleep") && state.timer_seconds.value_or(0) <= kLongestNapSeconds;
  Resource found = PolledLock(process_->pid, *python_, *thread.python, group.frames, napping);
  // A FileStore naps between its looks at the file.
  if (found.kind == Resource::kNone && (napping || state.target.kind == Resource::kSocket)) {
    found = KeyInCall(*python_, *thread.python);
    if (found.kind != Resource::kNone && !InStoreWait(WaitingFrames(thread))) return;
    if (found.kind != Resource::kNone) found.name = Masker(process_->pid).Text(found.name);
  }
  if (found.kind != Resource::kNone) state.target = std::move(found);
} catch (const TornRead&) {
  // Then it has moved on.
}

Stack ProcessStacks::ReadFrames(const Thread& thread, bool native, IfRunning if_running) {
  const auto read_python = [&] {
    return thread.python ? python_->ReadStack(*thread.python) : PythonReader::ThreadStack();
  };
  return native && thread.id != 0
             ? ReadMixedStack(*process_, unwinder_, thread.id, if_running, read_python)
             : read_python().frames;
}

std::vector<ProcessStacks::Thread> ProcessStacks::CurrentThreads() {
  if (!note_.empty()) {
    if (HasExited(process_->pid, ReadStat(process_->pid))) throw Error("the process has exited");
    return {{process_->pid}};
  }
  std::vector<Thread> threads;
  std::map<uint64_t, Thread> earlier = std::exchange(identified_, {});
  for (const PythonReader::Thread& thread : WithTaskFirst(python_->Threads())) {
    if (!earlier.contains(thread.id)) {
      our_ids_.reset();
      earlier[thread.id] = Identify(thread);
    }
    threads.push_back(identified_[thread.id] = earlier[thread.id]);
    threads.back().python = thread;
  }
  return threads;
}

ProcessStacks::Thread ProcessStacks::MainThread() {
  const std::vector<Thread> threads = CurrentThreads();
  if (threads.empty()) throw Error("its interpreter has shut down");
  return threads.front();
}

std::vector<StackGroup> ProcessStacks::Read(const StacksQuery& query, Rank rank, bool idle) {
  const bool native = query.native || python_threads_.empty();
  const Thread main =
      python_threads_.empty() ? Thread{process_->pid} : Identify(python_threads_[0]);
  const bool may_pause = query.native && !query.never_pause;
  std::vector<StackGroup> groups = {ReadThread(main, native, may_pause, rank)};
  read_ = {main};
  groups[0].note = note_;
  const bool may_wait_for_gpu =
      idle && !python_threads_.empty() &&
      std::ranges::any_of(process_->Mappings(), IsGpuLibrary, &Mapping::path);
  if (may_wait_for_gpu && (WaitsForGpu(main) || WaitsForGpuInBackward(main, groups[0].frames)))
    groups[0].waiting_for_gpu = {rank};

  const auto call = SystemCall::Of(process_->pid, main.id);
  const pid_t claimed_owner = call ? call->MutexOwner(*process_) : 0;
  const pid_t owner = claimed_owner == 0 ? 0 : OurIdFor(claimed_owner);
  const auto name_the_lock = [&](const Resource& lock) {
    for (ThreadState& state : groups[0].states) state.target = lock;
  };
  if (owner == main.id) name_the_lock({Resource::kOwnMutex});
  if (!query.all_threads && (owner == 0 || owner == main.id)) return groups;

  for (const Thread& thread : OtherThreads(main)) {
    const bool owns = owner != 0 && thread.id == owner;
    if (!owns && !(query.all_threads && (native || thread.python))) continue;
    try {
      StackGroup group = ReadThread(thread, native || !thread.python, may_pause, rank);
      if (owns) {
        group.holding_lock = {rank};
        name_the_lock({.kind = Resource::kMutex, .name = thread.name, .pid = owner});
      }
      const bool waits = may_wait_for_gpu && WaitsForGpu(thread);
      if (waits) group.waiting_for_gpu = {rank};
      // One that has ended meanwhile has no state, and one that has left Python no frames.
      if ((waits || !group.frames.empty()) && (thread.id == 0 || !group.states.empty())) {
        groups.push_back(std::move(group));
        read_.push_back(thread);
      }
    } catch (const TornRead&) {
    }
  }
  return groups;
}

std::vector<pid_t> ProcessStacks::ThreadsInPython() {
  std::vector<pid_t> ids = {process_->pid};
  for (const PythonReader::Thread& thread : python_threads_) {
    try {
      if ((thread.main && task_thread_ == 0) || python_->ReadFrames(thread).empty()) continue;
      if (const pid_t id = Identify(thread).id; id != 0 && id != process_->pid) ids.push_back(id);
    } catch (const TornRead&) {
      // It has just ended.
    }
  }
  return ids;
}

}  // namespace hangscope
