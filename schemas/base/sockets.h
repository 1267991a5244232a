// The sockets of our network namespace, as the kernel's sock_diag lists them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace hangscope {

struct TcpSocket {
  // An IPv4 address is written as one, whatever the socket's family.
  std::string host;
  uint16_t port = 0;
  std::string peer_host;
  uint16_t peer_port = 0;
  uid_t owner = 0;
  uint64_t inode = 0;  // 0 once it has been closed
  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;  // that the peer has acknowledged
};

// "10.0.0.1:80" or "[::1]:80"
std::string Endpoint(const std::string& host, uint16_t port);

// Empty if the kernel does not tell.
std::vector<TcpSocket> ListTcpSockets();
std::vector<TcpSocket> ListTcpListeners();

struct UnixSocket {
  uint64_t inode = 0;
  uint64_t peer_inode = 0;
  bool listening = false;
  bool named = false;  // as one is that a listener has accepted
};

std::vector<UnixSocket> ListUnixSockets();

}  // namespace hangscope
