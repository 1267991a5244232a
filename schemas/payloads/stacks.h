// Stacks, and the merging of equal ones that happens on each node and again in the collector.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

// In a native frame, `function` is an offset such as "0x1a2b" if it has no symbol, and `file` is
// the module unless that has line numbers.
struct Frame {
  std::string function;
  std::string file;
  int32_t line = 0;    // 0 if unknown
  std::string module;  // the program or library; empty for Python
  HANGSCOPE_MAP(function, file, line, module)
  auto operator<=>(const Frame&) const = default;

  bool Native() const { return !module.empty(); }
};

// Innermost frame first.
using Stack = std::vector<Frame>;

// The `module` of a frame that stands for native frames which could not be read.
inline constexpr std::string_view kUnreadFrames = "?";

// The `file` of the innermost frame of a sample that was taken in Python's garbage collector.
inline constexpr std::string_view kGarbageCollector = "<gc>";

// Whether a sampled thread was asleep. Threads wait for each other, and so for gloo, on a futex.
enum class Rest : uint8_t { kNone, kAsleep, kOnFutex };

inline constexpr std::string_view kRunning = "running";
inline constexpr std::string_view kSleeping = "sleeping";
inline constexpr std::string_view kDiskWait = "disk wait";
inline constexpr std::string_view kStopped = "stopped";

// What a blocked thread waits for. Where ranks are merged, only what they have in common is kept.
struct Resource {
  enum Kind : uint8_t {
    kNone,
    kFile,
    kPipe,
    kSocket,
    kChild,
    kMutex,
    kOwnMutex,
    kThread,
    kFileLock,
    kLockFile,  // which is held for as long as it exists
    kStoreKey,
    // Only a close-up finds these.
    kClients,       // a socket that it listens on, or its standard input
    kMessages,      // from one of ZeroMQ's sockets
    kSharedMemory,  // which it polls
    kRayResults     // `name` has the ids of the actors that may owe them
  };

  Kind kind = kNone;
  std::string name;  // a file's path, a socket's peer, a key, or the thread that holds a mutex
  uint64_t inode = 0;
  int32_t pid = 0;        // of a child, or of a mutex's holder
  int32_t port = 0;       // at a socket's own end
  bool shared = false;    // its name means the same on other hosts
  bool accepted = false;  // a socket that the other end has opened; known only in a close-up
  bool paired = false;    // or that neither has, as with multiprocessing.Pipe
  HANGSCOPE_ROW(kind, name, inode, pid, port, shared, accepted, paired)

  bool IsLock() const { return kind == kFileLock || kind == kLockFile; }
  bool IsLockOrKey() const { return IsLock() || kind == kStoreKey; }
  bool Is(const Resource& other) const {
    return kind == other.kind && name == other.name && port == other.port &&
           (!name.empty() || inode == other.inode);
  }
};

// What the kernel says that some ranks' threads are doing.
struct ThreadState {
  RankSet ranks;
  std::string state;
  std::string call;  // the system call, if it is in one
  Resource target;
  std::optional<double> timer_seconds;  // within which that call ends by itself
  HANGSCOPE_MAP(ranks, state, call, target, timer_seconds)
};

struct Span {
  int64_t least = 0;
  int64_t most = 0;
  HANGSCOPE_ROW(least, most)
};

// Of whole processes. CPU and I/O count from the previous look, `interval_ms` ago.
struct Usage {
  Span interval_ms;
  Span cpu_ms;
  Span io_bytes;
  Span memory_bytes;
  HANGSCOPE_ROW(interval_ms, cpu_ms, io_bytes, memory_bytes)
};

// Threads with equal stacks and names.
struct StackGroup {
  RankSet ranks;
  Stack frames;
  std::string helper;  // the name of the rank's child process that it is in, if it is
  std::string thread;  // empty for a main thread
  std::string note;    // why it has no Python frames, if they could not be read
  int64_t count = 1;   // of threads, over all these ranks
  std::vector<ThreadState> states;
  std::optional<Usage> usage;  // for the ranks' own main threads
  RankSet holding_gil;
  RankSet holding_lock;  // a mutex that its process's main thread waits for
  // Known only of a Python rank that stands still. A thread in backward waits through autograd's.
  RankSet waiting_for_gpu;
  // Another thread of its process is in a collective, as in JAX. Known only with native frames.
  RankSet delegating;
  HANGSCOPE_MAP(ranks, frames, helper, thread, note, count, states, usage, holding_gil,
                holding_lock, waiting_for_gpu, delegating)
};

// The groups as far as they concern `ranks`. Their counts and usage stay those of all.
std::vector<StackGroup> GroupsOf(const std::vector<StackGroup>& groups, const RankSet& ranks);

// Running totals of a rank's work, for comparing between two looks.
struct Activity {
  Rank rank = 0;
  int64_t taken_ns = 0;  // on a steady clock of its host
  int64_t cpu_ns = 0;    // of its Python threads
  int64_t page_faults = 0;
  int64_t children_cpu_ns = 0;
  int64_t io_bytes = 0;       // of its Python threads and its children
  int64_t wakeups = 0;        // of the main thread
  int64_t reports = 0;        // its calls of hangscope.progress
  int64_t step = 0;           // what the last one said
  int64_t native_cpu_ns = 0;  // of the threads that Python does not run
  int64_t native_page_faults = 0;
  int64_t native_io_bytes = 0;
  // The rest is measured only while the rank is idle.
  int32_t computing_threads = 0;  // native ones that run now, and not in CUDA, NCCL or MPI
  int64_t received_bytes = 0;     // over TCP, by it and its children
  int64_t sent_bytes = 0;
  int64_t awaited_bytes = 0;  // those of the socket that its main thread is blocked on
  HANGSCOPE_ROW(rank, taken_ns, cpu_ns, page_faults, children_cpu_ns, io_bytes, wakeups, reports,
                step, native_cpu_ns, native_page_faults, native_io_bytes, computing_threads,
                received_bytes, sent_bytes, awaited_bytes)
};

struct StacksQuery {
  bool activity = false;
  bool native = false;  // may pause a running thread for a moment
  bool all_threads = false;
  bool helpers = false;
  bool never_pause = false;
  HANGSCOPE_MAP(activity, native, all_threads, helpers, never_pause)
};

// One part of the answer to `stacks`.
struct StacksAnswer {
  std::vector<StackGroup> groups;  // the ranks' main threads
  std::vector<Activity> activity;
  std::vector<StackGroup> others;  // their other threads, and their helpers
  HANGSCOPE_MAP(groups, activity, others)
};

class StackMerger {
 public:
  void Add(StackGroup group);
  // The smallest group comes first, since the odd one out is usually the interesting one.
  std::vector<StackGroup> Groups() const;

 private:
  // By helper, thread, note and frames, which the values lack.
  std::map<std::tuple<std::string, std::string, std::string, Stack>, StackGroup> groups_;
};

}  // namespace hangscope
