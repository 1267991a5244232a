// The messages of the bus. PROTOCOL.md is their contract: change it in the same commit.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"
#include "schemas/payloads/ending.h"

namespace hangscope {

inline constexpr int kProtocolVersion = 1;

inline constexpr size_t kMaxMessageBytes = 16 << 20;
inline constexpr size_t kMaxChunkBytes = 256 << 10;
inline constexpr size_t kMaxPartBytes = 256 << 20;  // compressed or not
inline constexpr size_t kMaxArgumentBytes = 64 << 10;
inline constexpr std::chrono::seconds kHeartbeatInterval{1};
// Beyond the interval that an agent was given.
inline constexpr std::chrono::seconds kSilentAfter{4};
inline constexpr std::chrono::seconds kMaxRequestTimeout{3600};

inline constexpr std::string_view kAgentRole = "agent";
inline constexpr std::string_view kCollectorRole = "collector";

inline constexpr std::string_view kStacksCommand = "stacks";
inline constexpr std::string_view kCollectivesCommand = "nccl-trace";
inline constexpr std::string_view kProfileCommand = "profile";
inline constexpr std::string_view kDevicesCommand = "devices";
inline constexpr std::string_view kHandlerCommand = "handler";
inline constexpr std::string_view kHandlersCommand = "handlers";
inline constexpr std::string_view kPingCommand = "ping";
inline constexpr std::string_view kReleaseCommand = "release";
inline constexpr std::string_view kTerminateCommand = "terminate";

enum class RankState : uint8_t { kAlive = 0, kStopped = 1, kExited = 2 };

// A process is named by its agent, `pid` and `start_ticks`; another one is another incarnation.
struct RankInfo {
  Rank rank = 0;
  Rank world_size = 0;  // 0 if unknown
  int32_t pid = 0;
  uint64_t start_ticks = 0;
  int32_t incarnation = 0;
  RankState state = RankState::kAlive;
  bool joined = false;        // it has joined a process group, and its probe has said so
  bool idle = false;          // no group's counters have moved in the last second
  bool asked_to_end = false;  // its launcher has had SIGTERM, SIGINT or SIGHUP
  std::optional<Ending> ending;
  bool pausing = false;  // within the time that it gave to expect_pause
  HANGSCOPE_MAP(rank, world_size, pid, start_ticks, incarnation, state, joined, idle, asked_to_end,
                ending, pausing)
  bool operator==(const RankInfo&) const = default;

  // Commands that a script runs before the trainer pass for ranks, and may fail harmlessly.
  bool Failed() const { return ending && ending->Failed() && (joined || world_size > 1); }
};

// A host's wall clock minus the broker's.
struct ClockOffset {
  int64_t offset_ns = 0;
  int64_t error_ns = 0;
  HANGSCOPE_MAP(offset_ns, error_ns)
};

struct Unanswered {
  RankSet ranks;
  std::string reason;
  HANGSCOPE_MAP(ranks, reason)
};

// Adds to the entry with the same reason if there is one.
void AddUnanswered(std::vector<Unanswered>& list, const RankSet& ranks, const std::string& reason);

struct Hello {
  static constexpr std::string_view kType = "hello";
  std::string role;
  int64_t sent_ns = 0;  // on any clock; the broker only echoes it
  std::string job;
  std::string agent;  // the same after the agent restarts
  std::string host;
  std::vector<RankInfo> ranks;
  HANGSCOPE_MAP(role, sent_ns, job, agent, host, ranks)
};

struct Welcome {
  static constexpr std::string_view kType = "welcome";
  int64_t echo_ns = 0;
  int64_t broker_ns = 0;
  HANGSCOPE_MAP(echo_ns, broker_ns)
};

// The broker could not act on a message.
struct Refusal {
  static constexpr std::string_view kType = "refusal";
  std::string reason;
  HANGSCOPE_MAP(reason)
};

struct Heartbeat {
  static constexpr std::string_view kType = "heartbeat";
  int64_t sent_ns = 0;
  ClockOffset clock;
  std::vector<RankInfo> changed;
  RankSet withdrawn;  // taken for ranks by mistake, or now known by another number
  HANGSCOPE_MAP(sent_ns, clock, changed, withdrawn)
};

struct HeartbeatEcho {
  static constexpr std::string_view kType = "echo";
  int64_t echo_ns = 0;
  int64_t broker_ns = 0;
  int64_t interval_ms = 0;  // until the next heartbeat, if longer than usual
  HANGSCOPE_MAP(echo_ns, broker_ns, interval_ms)
};

struct RosterQuery {
  static constexpr std::string_view kType = "roster_query";
  std::optional<RankSet> ranks;
  HANGSCOPE_MAP(ranks)
};

struct AgentStatus {
  std::string host;
  bool connected = false;
  int64_t heard_ms_ago = 0;
  ClockOffset clock;
  std::vector<RankInfo> ranks;
  HANGSCOPE_MAP(host, connected, heard_ms_ago, clock, ranks)
};

struct RosterPage {
  static constexpr std::string_view kType = "roster";
  std::string job;
  Rank world_size = 0;
  std::vector<AgentStatus> agents;
  std::vector<Unanswered> unreachable;  // on the last page
  int64_t malformed_messages = 0;
  bool more = false;
  HANGSCOPE_MAP(job, world_size, agents, unreachable, malformed_messages, more)
};

struct Subscribe {
  static constexpr std::string_view kType = "subscribe";
  bool pulses = true;
  HANGSCOPE_MAP(pulses)
};

// All heartbeats in one, for subscribers.
struct Pulse {
  static constexpr std::string_view kType = "pulse";
  std::string job;
  Rank world_size = 0;
  int32_t attempt = 0;  // the lowest incarnation
  RankSet moving;
  RankSet idle;  // stopped and exited ranks too
  RankSet stopped;
  RankSet exited;
  RankSet failed;
  RankSet unheard;  // they have been heard before
  bool asked_to_end = false;
  RankSet pausing;
  HANGSCOPE_MAP(job, world_size, attempt, moving, idle, stopped, exited, failed, unheard,
                asked_to_end, pausing)
};

// From a collector to the broker, and under the broker's own id from there to each agent.
struct Request {
  static constexpr std::string_view kType = "request";
  uint64_t id = 0;
  std::string command;
  Bytes arguments;
  std::optional<RankSet> ranks;  // all, if absent
  int64_t timeout_ms = 0;
  int64_t credit = 0;       // bytes of `data` that the agent may send before it is given more
  bool exited_too = false;  // the agent may still have an answer for a rank that has exited
  HANGSCOPE_MAP(id, command, arguments, ranks, timeout_ms, credit, exited_too)
};

// An agent's answer is any number of parts, each one zstd frame cut into chunks.
struct Reply {
  static constexpr std::string_view kType = "reply";
  uint64_t id = 0;
  uint64_t source = 0;  // set by the broker, to tell agents' chunks apart
  Bytes data;
  RankSet answered;  // not empty on a part's last chunk: the ranks that the part speaks for
  std::vector<Unanswered> unanswered;
  bool starved = false;  // more is ready, and the credit is spent
  bool done = false;
  HANGSCOPE_MAP(id, source, data, answered, unanswered, starved, done)
};

struct Credit {
  static constexpr std::string_view kType = "credit";
  uint64_t id = 0;
  int64_t bytes = 0;
  HANGSCOPE_MAP(id, bytes)
};

struct Cancel {
  static constexpr std::string_view kType = "cancel";
  uint64_t id = 0;
  HANGSCOPE_MAP(id)
};

// Ends a request, with a reason for every rank that was asked and did not answer.
struct Done {
  static constexpr std::string_view kType = "done";
  uint64_t id = 0;
  std::vector<Unanswered> unanswered;
  HANGSCOPE_MAP(id, unanswered)
};

// std::monostate stands for a type from a later release, which readers skip.
using Message =
    std::variant<std::monostate, Hello, Welcome, Refusal, Heartbeat, HeartbeatEcho, RosterQuery,
                 RosterPage, Subscribe, Pulse, Request, Reply, Credit, Cancel, Done>;

// The answer to `ping`.
struct PingAnswer {
  std::string host;
  HANGSCOPE_MAP(host)
};

}  // namespace hangscope
