// Unix sockets, as the launcher, the agent and the probe use them.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <string_view>

namespace hangscope::probe {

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
