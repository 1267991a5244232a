// How a probe and its agent talk, over a Unix socket that the launcher keeps open across restarts
// of the agent. Both come from one build, so this is not a stable interface.
//
// The probe connects and sends one byte with the descriptor of its notes: lines of JSON in shared
// memory, which the agent can still read when the rank is stopped or dead. After that the agent
// sends DumpRequests, and gets a DumpHeader and its bytes for each.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hangscope::probe {

inline constexpr char kSocketVariable[] = "HANGSCOPE_AGENT_SOCKET";
inline constexpr size_t kMaxNotesBytes = 16 << 20;

struct DumpRequest {
  char backend[32];  // as the backend names itself, ending in a NUL
};

enum class DumpStatus : uint64_t { kDone, kNoRecorder, kFailed };

struct DumpHeader {
  DumpStatus status;
  uint64_t size;  // of the pickle that follows, or for kFailed of the reason
};

// A name in the abstract namespace, which leaves no file behind.
struct SocketName {
  explicit SocketName(std::string_view name)
      : size(offsetof(sockaddr_un, sun_path) + 1 +
             name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1)) {}
  const sockaddr* Raw() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

// A message of one byte with room for one descriptor.
struct Greeting {
  Greeting() = default;
  Greeting(const Greeting&) = delete;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof(control)};
};

inline ucred PeerOf(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof(peer);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace hangscope::probe
