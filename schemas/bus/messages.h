// The messages of the bus. Change PROTOCOL.md in the same commit.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "schemas/base/clock_offset.h"
#include "schemas/payloads/unanswered.h"

namespace hangscope {

inline constexpr int kProtocolVersion = 2;

inline constexpr size_t kMaxMessageBytes = 16 << 20;
inline constexpr size_t kMaxChunkBytes = 256 << 10;
inline constexpr size_t kMaxPartBytes = 256 << 20;  // compressed or not
inline constexpr size_t kMaxArgumentBytes = 64 << 10;
inline constexpr size_t kMaxReportBytes = 4 << 20;
inline constexpr std::chrono::seconds kHeartbeatInterval{1};
// Beyond the interval that an agent was given, or the time that others took to answer a request.
inline constexpr std::chrono::seconds kSilentAfter{4};
inline constexpr std::chrono::seconds kMaxRequestTimeout{3600};

inline constexpr std::string_view kAgentRole = "agent";
inline constexpr std::string_view kCollectorRole = "collector";

inline constexpr std::string_view kLookCommand = "look";
inline constexpr std::string_view kStacksCommand = "stacks";
inline constexpr std::string_view kCollectivesCommand = "nccl-trace";
inline constexpr std::string_view kCloseUpCommand = "close-up";
inline constexpr std::string_view kHoldersCommand = "holders";
inline constexpr std::string_view kDetailsCommand = "details";
inline constexpr std::string_view kProfileCommand = "profile";
inline constexpr std::string_view kHistoryCommand = "history";
inline constexpr std::string_view kDevicesCommand = "devices";
inline constexpr std::string_view kProcessesCommand = "processes";
inline constexpr std::string_view kHandlerCommand = "handler";
inline constexpr std::string_view kHandlersCommand = "handlers";
inline constexpr std::string_view kPingCommand = "ping";
inline constexpr std::string_view kRasCommand = "ras";
inline constexpr std::string_view kKnockCommand = "knock";
inline constexpr std::string_view kReleaseCommand = "release";
inline constexpr std::string_view kTerminateCommand = "terminate";

// The broker's number for an agent, which stays the same when that comes back.
using AgentId = uint32_t;

// What an agent says of its processes. The broker keeps the latest, and does not open it.
struct Report {
  Bytes status;      // an AgentStatus
  Bytes tracebacks;  // a list of Traceback, compressed; or nothing
  HANGSCOPE_ROW(status, tracebacks)
  bool operator==(const Report&) const = default;
};

enum class Hearing : uint8_t { kHeard, kSilent, kDisconnected };

// All that the broker knows of an agent.
struct AgentEntry {
  AgentId id = 0;
  std::string name;
  std::string host;
  Hearing hearing = Hearing::kHeard;
  int64_t heard_ns = 0;  // when last, on the broker's wall clock
  ClockOffset clock;
  std::optional<Report> report;
  HANGSCOPE_ROW(id, name, host, hearing, heard_ns, clock, report)
};

struct Hello {
  static constexpr std::string_view kType = "hello";
  std::string role;
  std::string release;
  int64_t sent_ns = 0;  // on any clock; the broker only echoes it
  std::string job;
  std::string agent;  // the same after the agent restarts
  std::string host;
  bool any_job = false;  // it was given this broker, and no name
  std::string run;       // the one that its ranks have joined, if any
  bool on_brokers_host = false;
  std::string standby;           // where it offers to run a broker if this one is lost
  std::vector<AgentEntry> lost;  // from a standby that has: the agents of the lost broker's host
  HANGSCOPE_MAP(role, release, sent_ns, job, agent, host, any_job, run, on_brokers_host, standby,
                lost)
};

struct Welcome {
  static constexpr std::string_view kType = "welcome";
  int64_t echo_ns = 0;
  int64_t broker_ns = 0;
  std::string run;  // empty if the broker serves any
  HANGSCOPE_MAP(echo_ns, broker_ns, run)
};

// The broker could not act on a message.
struct Refusal {
  static constexpr std::string_view kType = "refusal";
  std::string reason;
  bool passing = false;  // another broker is about to take this one's place
  HANGSCOPE_MAP(reason, passing)
};

struct Heartbeat {
  static constexpr std::string_view kType = "heartbeat";
  int64_t sent_ns = 0;
  ClockOffset clock;
  std::optional<Report> report;  // if it has changed
  bool urgent = false;           // a dying process waits for the watchdog
  HANGSCOPE_MAP(sent_ns, clock, report, urgent)
};

struct HeartbeatEcho {
  static constexpr std::string_view kType = "echo";
  int64_t echo_ns = 0;
  int64_t broker_ns = 0;
  int64_t interval_ms = 0;  // until the next heartbeat, if longer than usual
  std::string standby;      // where to go if this broker is lost
  HANGSCOPE_MAP(echo_ns, broker_ns, interval_ms, standby)
};

// Makes an agent the standby, for as long as echoes name its address. Sent again with each change.
struct Appointment {
  static constexpr std::string_view kType = "appointment";
  std::vector<AgentEntry> agents;  // of the broker's host
  HANGSCOPE_MAP(agents)
};

// A subscriber asks again after each answer, so nothing queues for one that has stalled.
struct RosterQuery {
  static constexpr std::string_view kType = "roster_query";
  uint64_t since = 0;  // the `version` that the asker has
  bool wait = false;   // for a change, or a second
  bool tracebacks = false;
  bool clocks = false;  // so agents that have not changed are listed too, without their reports
  HANGSCOPE_MAP(since, wait, tracebacks, clocks)
};

struct RosterPage {
  static constexpr std::string_view kType = "roster";
  std::string job;
  uint64_t version = 0;
  bool whole = false;  // agents that are not listed have been forgotten
  int64_t broker_ns = 0;
  int64_t malformed_messages = 0;
  std::vector<AgentEntry> agents;
  bool more = false;
  HANGSCOPE_MAP(job, version, whole, broker_ns, malformed_messages, agents, more)
};

// A process to ask, and the number by which the answer is to speak of it.
struct Target {
  int64_t slot = 0;
  Rank number = 0;
  HANGSCOPE_ROW(slot, number)
};

struct Share {
  AgentId agent = 0;
  std::vector<Target> targets;
  std::vector<uint64_t> known;  // pieces of its last answer that the collector still has
  HANGSCOPE_ROW(agent, targets, known)
};

// From a collector to the broker, and from there to each agent with only its own share.
struct Request {
  static constexpr std::string_view kType = "request";
  uint64_t id = 0;
  std::string command;
  Bytes arguments;
  std::vector<Share> shares;
  int64_t timeout_ms = 0;
  int64_t credit = 0;  // bytes of `data` that the agent may send before it is given more
  HANGSCOPE_MAP(id, command, arguments, shares, timeout_ms, credit)
};

// An agent's answer is any number of parts, each one zstd frame cut into chunks.
struct Reply {
  static constexpr std::string_view kType = "reply";
  uint64_t id = 0;
  AgentId source = 0;  // set by the broker
  Bytes data;
  std::optional<RankSet> answered;  // on a part's last chunk: the ranks that it speaks for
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

struct Unfinished {
  AgentId agent = 0;
  Reason reason;
  HANGSCOPE_ROW(agent, reason)
};

// Ends a request.
struct Done {
  static constexpr std::string_view kType = "done";
  uint64_t id = 0;
  std::vector<Unfinished> unfinished;
  HANGSCOPE_MAP(id, unfinished)
};

// std::monostate is no message.
using Message =
    std::variant<std::monostate, Hello, Welcome, Refusal, Heartbeat, HeartbeatEcho, Appointment,
                 RosterQuery, RosterPage, Request, Reply, Credit, Cancel, Done>;

}  // namespace hangscope
