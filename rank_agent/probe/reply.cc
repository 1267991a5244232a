#include "rank_agent/probe/reply.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utility>

namespace hangscope::probe {
namespace {

bool SendAll(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

}  // namespace

Reply::Reply(int socket) : socket_(socket) {
  // An agent that is stopped must not hold a thread of ours, and its memory, for ever.
  const timeval patience{.tv_sec = 30};
  setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
}

Reply::Reply(Reply&& other) noexcept : socket_(std::exchange(other.socket_, -1)) {}

Reply::~Reply() {
  if (socket_ >= 0) close(socket_);
}

std::string Reply::ReadArguments() const {
  std::string bytes(kMaxHandlerArgumentBytes, '\0');
  bytes.resize(std::max<ssize_t>(recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT), 0));
  return bytes;
}

bool Reply::Send(ReplyStatus status, std::string_view bytes) const {
  const ReplyHeader header{status, bytes.size()};
  if (SendAll(socket_, {reinterpret_cast<const char*>(&header), sizeof(header)}) &&
      SendAll(socket_, bytes))
    return true;
  shutdown(socket_, SHUT_RDWR);  // What follows half a piece could not be read.
  return false;
}

bool Reply::Abandoned() const {
  pollfd closed{socket_, 0, 0};
  return poll(&closed, 1, 0) > 0;
}

bool Reply::WaitForStop(std::chrono::milliseconds patience) const {
  pollfd stop{socket_, POLLRDHUP, 0};
  return poll(&stop, 1, static_cast<int>(patience.count())) > 0;
}

}  // namespace hangscope::probe
