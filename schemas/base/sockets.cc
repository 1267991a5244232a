#include "schemas/base/sockets.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>

#include <algorithm>
#include <cstring>

#include <linux/unix_diag.h>
#include "schemas/base/unique_fd.h"

namespace hangscope {
namespace {

std::string HostOf(int family, const uint32_t* words) {
  const bool mapped = family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(words);
  char host[INET6_ADDRSTRLEN] = "";
  inet_ntop(mapped ? AF_INET : family, mapped ? words + 3 : words, host, sizeof(host));
  return host;
}

// Calls `visit` with each attribute that follows a row.
void ForEachPart(nlmsghdr* header, auto* row, const auto& visit) {
  auto left = header->nlmsg_len - NLMSG_LENGTH(sizeof(*row));
  for (auto* part = reinterpret_cast<rtattr*>(row + 1); RTA_OK(part, left);
       part = RTA_NEXT(part, left))
    visit(part);
}

TcpSocket ReadTcp(nlmsghdr* header) {
  auto* row = static_cast<inet_diag_msg*>(NLMSG_DATA(header));
  tcp_info info{};
  ForEachPart(header, row, [&](rtattr* part) {
    if (part->rta_type == INET_DIAG_INFO)
      std::memcpy(&info, RTA_DATA(part), std::min<size_t>(RTA_PAYLOAD(part), sizeof(info)));
  });
  return {HostOf(row->idiag_family, row->id.idiag_src),
          ntohs(row->id.idiag_sport),
          HostOf(row->idiag_family, row->id.idiag_dst),
          ntohs(row->id.idiag_dport),
          row->idiag_uid,
          row->idiag_inode,
          static_cast<int64_t>(info.tcpi_bytes_received),
          static_cast<int64_t>(info.tcpi_bytes_acked)};
}

constexpr uint32_t kTimeWait = 1 << 6;
constexpr uint32_t kListening = 1 << 10;

UnixSocket ReadUnix(nlmsghdr* header) {
  auto* row = static_cast<unix_diag_msg*>(NLMSG_DATA(header));
  UnixSocket socket{.inode = row->udiag_ino, .listening = 1U << row->udiag_state == kListening};
  ForEachPart(header, row, [&](rtattr* part) {
    socket.named |= part->rta_type == UNIX_DIAG_NAME;
    if (part->rta_type == UNIX_DIAG_PEER)
      socket.peer_inode = *static_cast<uint32_t*>(RTA_DATA(part));
  });
  return socket;
}

template <typename Query, typename Socket>
void List(const Query& query, Socket (*read)(nlmsghdr*), std::vector<Socket>& sockets) {
  const struct {
    nlmsghdr header;
    Query query;
  } request{{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP}, query};
  const UniqueFd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (send(kernel.Get(), &request, sizeof(request), 0) < 0) return;
  alignas(nlmsghdr) char bytes[32 << 10];
  for (ssize_t left = 0; (left = recv(kernel.Get(), bytes, sizeof(bytes), 0)) > 0;) {
    for (auto* header = reinterpret_cast<nlmsghdr*>(bytes); NLMSG_OK(header, left);
         header = NLMSG_NEXT(header, left)) {
      if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY) return;
      sockets.push_back(read(header));
    }
  }
}

std::vector<TcpSocket> List(uint32_t states) {
  std::vector<TcpSocket> sockets;
  for (const uint8_t family : {AF_INET, AF_INET6})
    List(inet_diag_req_v2{family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0, states}, ReadTcp,
         sockets);
  return sockets;
}

}  // namespace

std::string Endpoint(const std::string& host, uint16_t port) {
  return (host.find(':') == host.npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

std::vector<TcpSocket> ListTcpSockets() {
  return List(~(kTimeWait | kListening));
}

std::vector<UnixSocket> ListUnixSockets() {
  std::vector<UnixSocket> sockets;
  List(unix_diag_req{.sdiag_family = AF_UNIX,
                     .udiag_states = ~0U,
                     .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER},
       ReadUnix, sockets);
  return sockets;
}

std::vector<TcpSocket> ListTcpListeners() {
  return List(kListening);
}

}  // namespace hangscope
