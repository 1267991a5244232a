// How a probe and its agent talk, over a Unix socket that the launcher keeps open across restarts
// of the agent. It is not a stable interface: an agent ignores a probe with another kGreeting.
//
// The probe connects and sends one byte with the descriptor of its notes: its Vitals and then lines
// of JSON, in shared memory, which the agent can still read when the rank is stopped or dead. After
// that the agent sends DumpRequests, each with a socket of its own on which it gets pieces: a
// DumpHeader and its bytes. Whatever records for a request does so only while the agent holds that
// socket open. A further byte from the probe says that there are new notes; if dying, it waits for
// a kRelease.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace hangscope::probe {

inline constexpr char kSocketVariable[] = "HANGSCOPE_AGENT_SOCKET";
inline constexpr char kGreeting = 4;
inline constexpr size_t kMaxNotesBytes = 16 << 20;
inline constexpr size_t kMaxHandlerArgumentBytes = 64 << 10;
inline constexpr size_t kMaxNameBytes = 256;

// Our own handlers, by names that no job can register. A profile's get `start_ns` and `end_ns`.
inline constexpr char kOwnHandlerMark = ':';
inline constexpr char kRangesHandler[] = ":ranges";
inline constexpr char kTorchHandler[] = ":torch";
inline constexpr char kStoreHandler[] = ":tcpstore";

// A list of handlers holds, for each, one of these, its name and a NUL.
inline constexpr char kRegisteredMark = 'r';
inline constexpr char kTorchsMark = 't';

// What the job says of itself. It may do so at every step, so this is written in place.
struct Vitals {
  int64_t reports;
  int64_t step;
  int64_t pause_end_ns;  // on the steady clock
  int64_t transfers;     // over gloo, which its recorder leaves out
};

enum class DumpKind : uint64_t {
  kTransfers,
  kRelease,
  kLabels,
  kHandler,  // its arguments wait in the socket: keys and values, each ending in a NUL
  kHandlerNames
};

struct DumpRequest {
  DumpKind kind;
  char name[64];  // of a handler, ending in a NUL
};

inline bool IsHandlerName(std::string_view name) {
  return !name.empty() && name.size() < sizeof(DumpRequest::name) &&
         std::ranges::all_of(name, [](char letter) {
           const char lower = static_cast<char>(letter | 0x20);
           return (lower >= 'a' && lower <= 'z') || (letter >= '0' && letter <= '9') ||
                  letter == '_' || letter == '-' || letter == '.';
         });
}

// `hangscope request` has commands of these names.
inline bool IsReservedName(std::string_view name) {
  constexpr std::string_view kNames[] = {"stacks", "nccl-trace", "profile", "ping", "tcpstore"};
  return std::ranges::count(kNames, name) > 0;
}

// Why we never call this handler of PyTorch's, or null.
inline const char* WhyRefused(std::string_view name) {
  if (name == "torch_profile")
    return "that handler can crash a rank: use `hangscope request profile --torch`";
  if (name == "pyspy_dump")
    return "that handler runs a program and pauses the rank: use `hangscope request stacks`";
  return nullptr;
}

// Whether this handler of PyTorch's reads the flight recorder.
inline bool ReadsRecorder(std::string_view name) {
  return name == "fr_trace_json" || name == "fr_dump_file" || name.starts_with("dump_nccl_trace");
}

// kUnknown: there is no such handler. Further pieces follow only a kMore.
enum class DumpStatus : uint64_t { kDone, kUnknown, kFailed, kMore };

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

struct LabelRow {
  int64_t since_ns;
  uint64_t thread;  // its pthread_t
  char name[176];
};

// Flags are no bools, since the agent may be sent any byte.
struct RangeTotals {
  uint64_t marks;
  uint64_t dropped;
  uint8_t full;  // nothing is known of the time after the last mark
};

struct RangeMark {
  int64_t time_ns;
  int32_t thread;
  uint16_t name;
  uint8_t begins;
};

inline int64_t WallNs() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <typename Row>
void AppendRows(std::string& bytes, const Row* rows, size_t count) {
  bytes.append(reinterpret_cast<const char*>(rows), count * sizeof(Row));
}

// Appends the keys of a map from name to index, in the order of the indices, each ending in a NUL.
void AppendNames(std::string& bytes, const auto& names) {
  std::vector<std::string_view> ordered(names.size());
  for (const auto& [name, index] : names) ordered[index] = name;
  for (const std::string_view name : ordered) (bytes += name) += '\0';
}

// Takes at most that many from the front of `bytes`.
template <typename Row>
std::vector<Row> TakeRows(std::string_view& bytes, size_t most = SIZE_MAX) {
  std::vector<Row> rows(std::min(most, bytes.size() / sizeof(Row)));
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(Row)));
  return rows;
}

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
