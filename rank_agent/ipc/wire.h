// How a probe and its agent talk, over a Unix socket that the launcher keeps open across restarts
// of the agent. It is not a stable interface: an agent ignores a probe with another kGreeting.
//
// The probe connects and sends one byte with the descriptor of its notes: its SharedLogs and then
// lines of JSON, in shared memory, which the agent can still read when the rank is stopped or dead.
// After that the agent sends AgentRequests, each with a socket of its own on which it gets pieces:
// a ReplyHeader and its bytes. Whatever records for a request does so only while the agent holds
// that socket open. A further byte from the probe says that there are new notes; if dying, it waits
// for a kRelease.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rank_agent/ipc/handler_names.h"

namespace hangscope::probe {

inline constexpr char kSocketVariable[] = "HANGSCOPE_AGENT_SOCKET";
inline constexpr char kGreeting = 5;
inline constexpr size_t kMaxNotesBytes = 16 << 20;
inline constexpr size_t kMaxHandlerArgumentBytes = 64 << 10;

enum class RequestKind : uint64_t {
  kRelease,
  kHandler,  // its arguments wait in the socket: keys and values, each ending in a NUL
  kHandlerNames
};

struct AgentRequest {
  RequestKind kind;
  char name[kMaxHandlerNameBytes + 1];  // of a handler, ending in a NUL
};

// kUnknown: there is no such handler. Further pieces follow only a kMore.
enum class ReplyStatus : uint64_t { kDone, kUnknown, kFailed, kMore };

struct ReplyHeader {
  ReplyStatus status;
  uint64_t size;  // of what follows, or for kFailed of the reason
};

}  // namespace hangscope::probe
