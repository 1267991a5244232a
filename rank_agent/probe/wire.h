// How a probe and its agent talk, over a Unix socket that the launcher keeps open across restarts
// of the agent. Both come from one build, so this is not a stable interface.
//
// The probe connects and sends one byte with the descriptor of its notes: lines of JSON in shared
// memory, which the agent can still read when the rank is stopped or dead. After that the agent
// sends DumpRequests, each with a socket of its own on which it gets a DumpHeader and its bytes.
// A further byte from the probe says that it is dying, and waits for a kRelease.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace hangscope::probe {

inline constexpr char kSocketVariable[] = "HANGSCOPE_AGENT_SOCKET";
inline constexpr size_t kMaxNotesBytes = 16 << 20;

enum class DumpKind : uint64_t {
  kRecorder,
  kRecorderWithCallSites,
  kTransfers,
  kProgress,
  kRelease
};

struct DumpRequest {
  DumpKind kind;
  char backend[32];  // as the backend names itself, ending in a NUL
};

enum class DumpStatus : uint64_t { kDone, kNoRecorder, kFailed };

struct DumpHeader {
  DumpStatus status;
  uint64_t size;  // of what follows, or for kFailed of the reason
};

// A dump of transfers is an array of these: the latest ones, oldest first, and then each channel's
// totals.
struct TransferRow {
  enum Kind : int32_t { kSend, kRecv, kTotalSent, kTotalReceived } kind;
  int32_t group;   // counts the groups noted
  int32_t peer;    // a position in the group, or -1 for any
  int64_t number;  // counts the transfers, or for a total is that total
  int64_t entered_ns;
  int64_t finished_ns;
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

// A fixed-size message that carries one descriptor.
template <typename Body>
class Parcel {
 public:
  static bool Send(int socket, Body body, int fd) {
    Parcel parcel(body);
    cmsghdr* header = CMSG_FIRSTHDR(&parcel.message_);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof(fd));
    std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
    return sendmsg(socket, &parcel.message_, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof(body);
  }

  // Returns the descriptor, or -1.
  static int Receive(int socket, Body& body, int flags) {
    Parcel parcel(body);
    const auto size =
        TEMP_FAILURE_RETRY(recvmsg(socket, &parcel.message_, flags | MSG_CMSG_CLOEXEC));
    const cmsghdr* header = size == sizeof(body) ? CMSG_FIRSTHDR(&parcel.message_) : nullptr;
    int fd = -1;
    if (header != nullptr) std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
    return fd;
  }

 private:
  explicit Parcel(Body& body) : data_{&body, sizeof(body)} {}

  iovec data_;
  alignas(cmsghdr) char control_[CMSG_SPACE(sizeof(int))] = {};
  msghdr message_{.msg_iov = &data_,
                  .msg_iovlen = 1,
                  .msg_control = control_,
                  .msg_controllen = sizeof(control_)};
};

inline ucred PeerOf(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof(peer);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace hangscope::probe
