// What a launcher and its agent say on the agent's standard input, beside the errands of access.h.
// Both come from one build, so this is not a stable interface.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <string>

namespace hangscope {

// The broker's or the agent's listening socket.
inline constexpr int kServiceSocketFd = 3;
// A file in memory, which outlives the services: the run's id, and from kRunBytes an AgentMemory.
inline constexpr int kMemoryFd = 4;
inline constexpr size_t kRunBytes = 64;

inline std::string ReadRun(int memory) {
  char run[kRunBytes] = "";
  return pread(memory, run, kRunBytes - 1, 0) > 0 ? run : "";
}

inline bool WriteRun(int memory, std::string run) {
  run.resize(kRunBytes);
  return pwrite(memory, run.data(), kRunBytes, 0) > 0;
}

// When an agent takes its ranks' word for where the job meets, in place of its launcher's guess.
enum class Learning : uint8_t {
  kNever,
  kIfAlone,     // if no broker has welcomed it
  kOnceJoined,  // the launchers of ranks that are not there yet could not follow sooner
  kAtOnce
};

// From the launcher, which says it all again to an agent that it has restarted.
struct LauncherNews {
  // kLetGo says that the attached ranks live on, and are ours no more.
  enum Kind { kAskedToEnd, kJobEnded, kRankEnded, kLetGo } kind;
  pid_t pid = 0;
  int wait_status = 0;
  int64_t time_ns = 0;  // on the wall clock
};

inline constexpr std::chrono::seconds kTimeToTerminate{10};

struct AgentNews {
  enum Kind {
    kReported,
    kEndTheJob,
    kWatchRank,    // `number` is its pid
    kStoreIsAt,    // `address`
    kBrokerIsAt,   // `address`, and `number` is when the one before was last heard
    kNotYetKnown,  // what a failed read leaves
  } kind = kNotYetKnown;
  int64_t number = 0;
  char address[280] = "";
};

}  // namespace hangscope
