#include "broker/client/address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "broker/client/key.h"
#include "schemas/base/error.h"
#include "schemas/base/sockets.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);

  sockaddr* Raw() { return reinterpret_cast<sockaddr*>(&storage); }
  UniqueFd Open() const {
    return UniqueFd(socket(storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  }
};

// Empty if the host does not resolve.
std::vector<SocketAddress> Resolve(const std::string& host, uint16_t port, int flags = 0) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list) != 0) return {};
  std::vector<SocketAddress> found;
  for (const addrinfo* item = list; item != nullptr; item = item->ai_next) {
    SocketAddress& address = found.emplace_back();
    std::memcpy(&address.storage, item->ai_addr, item->ai_addrlen);
    address.size = item->ai_addrlen;
  }
  freeaddrinfo(list);
  return found;
}

void SetOption(const UniqueFd& socket, int level, int name, const auto& value) {
  setsockopt(socket.Get(), level, name, &value, sizeof(value));
}

// Empty if nobody listens there.
UniqueFd Connect(SocketAddress& remote) {
  constexpr timeval kPatience{.tv_sec = 1};
  UniqueFd socket = remote.Open();
  SetOption(socket, SOL_SOCKET, SO_SNDTIMEO, kPatience);
  SetOption(socket, SOL_SOCKET, SO_RCVTIMEO, kPatience);
  if (connect(socket.Get(), remote.Raw(), remote.size) != 0) return {};
  return socket;
}

std::string NumericHost(const sockaddr* address) {
  char host[NI_MAXHOST] = "";
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, host, sizeof(host), nullptr, 0, NI_NUMERICHOST);
  return host;
}

// Of the interfaces that have a carrier.
std::vector<std::string> LinkedAddresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return {};
  std::vector<std::string> addresses;
  for (const ifaddrs* item = list; item != nullptr; item = item->ifa_next) {
    if (item->ifa_addr != nullptr && (item->ifa_flags & IFF_RUNNING) != 0)
      addresses.push_back(NumericHost(item->ifa_addr));
  }
  freeifaddrs(list);
  return addresses;
}

std::string ShellWord(const std::string& text) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::strchr("/._-:", letter) != nullptr;
  };
  if (std::ranges::all_of(text, plain)) return text;
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

SocketAddress ListeningAddress(const Address& address, bool everywhere) {
  const auto literal = Resolve(address.host, address.port, AI_NUMERICHOST);
  if (!literal.empty() && !everywhere) return literal.front();
  const bool has_ipv6 = static_cast<bool>(UniqueFd(socket(AF_INET6, SOCK_STREAM, 0)));
  return Resolve(has_ipv6 ? "::" : "0.0.0.0", address.port, AI_NUMERICHOST).at(0);
}

}  // namespace

Address Address::Parse(std::string_view text) {
  text = Trim(text);
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto port = colon == text.npos ? std::nullopt : ParseInteger(text.substr(colon + 1));
  if (host.empty() || !port || *port < 0 || *port > UINT16_MAX || Printable(host) != host ||
      host.find_first_of(bracketed ? " /;[]" : " /;[]:") != host.npos) {
    throw Error("'{}' is not an address: write HOST:PORT, such as node1:26500 or [::1]:26500",
                Printable(text));
  }
  if (host == "localhost") host = "127.0.0.1";
  if (host == "*") host = "0.0.0.0";
  return {std::string(host), static_cast<uint16_t>(*port)};
}

std::string Address::ToString() const {
  return Endpoint(host, port);
}

bool IsLocal(const Address& address) {
  auto candidates = Resolve(address.host, 0);
  if (candidates.empty()) {
    throw Error("cannot resolve the host name '{}': check it, or use an IP address", address.host);
  }
  for (SocketAddress& candidate : candidates) {
    if (bind(candidate.Open().Get(), candidate.Raw(), candidate.size) == 0) return true;
  }
  return false;
}

UniqueFd Listen(const Address& address, bool everywhere) {
  // With the usual backlog of 100, 8,192 agents take 33 s to connect instead of 5.
  constexpr int kBacklog = 65535;
  if (!IsLocal(address)) {
    throw Error("cannot listen on {}: it is not an address of this host; choose one that is",
                address.ToString());
  }
  SocketAddress local = ListeningAddress(address, everywhere);
  UniqueFd socket = local.Open();
  SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(socket.Get(), local.Raw(), local.size) == 0 && listen(socket.Get(), kBacklog) == 0) {
    return socket;
  }
  if (errno == EADDRINUSE) return {};
  throw Error("cannot listen on {}: {}; choose another port", address.ToString(), ErrnoText());
}

uint16_t BoundPort(const UniqueFd& socket) {
  SocketAddress local;
  getsockname(socket.Get(), local.Raw(), &local.size);
  // The port has the same place in both families.
  return ntohs(reinterpret_cast<sockaddr_in*>(local.Raw())->sin_port);
}

Address Reachable(const Address& address) {
  auto candidates = Resolve(address.host, address.port);
  if (candidates.size() < 2) return address;
  for (SocketAddress& remote : candidates) {
    if (Connect(remote)) return {NumericHost(remote.Raw()), address.port};
  }
  return address;
}

Route RouteTo(const Address& address) {
  for (SocketAddress& remote : Resolve(address.host, address.port)) {
    // Connecting it sends nothing.
    const UniqueFd probe(socket(remote.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    SocketAddress local;
    if (connect(probe.Get(), remote.Raw(), remote.size) != 0 ||
        getsockname(probe.Get(), local.Raw(), &local.size) != 0)
      continue;
    const std::string own_ip = NumericHost(local.Raw());
    return {own_ip, std::ranges::count(LinkedAddresses(), own_ip) > 0};
  }
  return {};
}

std::vector<std::string> OwnAddresses() {
  constexpr size_t kMost = 12;
  std::vector<std::string> addresses = LinkedAddresses();
  std::erase_if(addresses, [](const std::string& host) {
    return host.empty() || Address{host}.IsLoopback() || host.starts_with("fe80:");
  });
  addresses.resize(std::min(addresses.size(), kMost));
  return addresses;
}

UniqueFd ConnectTo(const Address& address) {
  auto candidates = Resolve(address.host, address.port);
  return candidates.empty() ? UniqueFd() : Connect(candidates.front());
}

bool HostAnswers(const std::string& host) {
  constexpr uint16_t kUnusedPort = 4;  // IANA has assigned it to nothing.
  auto candidates = Resolve(host, kUnusedPort);
  return std::ranges::any_of(
      candidates, [](SocketAddress& remote) { return Connect(remote) || errno == ECONNREFUSED; });
}

Listener Knock(const Address& address) {
  Listener otherwise = Listener::kUnreachable;
  for (SocketAddress& remote : Resolve(address.host, address.port)) {
    const UniqueFd socket = Connect(remote);
    if (!socket && errno == ECONNREFUSED) otherwise = Listener::kNone;
    if (!socket) continue;
    // ZMTP peers open with a ten-byte signature, unasked.
    unsigned char greeting[10] = {};
    recv(socket.Get(), greeting, sizeof(greeting), MSG_WAITALL);
    return greeting[0] == 0xff && greeting[9] == 0x7f ? Listener::kZeroMq : Listener::kForeign;
  }
  return otherwise;
}

std::string HowToFetchKey(const Address& broker) {
  if (broker.IsLoopback() || broker.host == "0.0.0.0") return "";
  const std::filesystem::path key = std::filesystem::absolute(KeyPath());
  const std::string with_port = broker.ToString();
  const std::string source = with_port.substr(0, with_port.rfind(':') + 1) + key.string();
  return Printable(fmt::format("; on {}, run: mkdir -p {} && scp -p {} {}", HostName(),
                               ShellWord(key.parent_path()), ShellWord(source), ShellWord(key)));
}

std::string ExplainRejection(const Address& broker, Listener listener) {
  if (listener == Listener::kZeroMq) {
    return fmt::format(
        "the broker at {} does not accept the key in {}: copy the key from the broker's host, or "
        "point HANGSCOPE_KEY_FILE at it{}",
        broker.ToString(), KeyPath().string(), HowToFetchKey(broker));
  }
  return fmt::format(
      "{} is in use by a program that does not answer as a broker: unless that is a stopped or "
      "overloaded broker, choose another port with --broker HOST:PORT",
      broker.ToString());
}

}  // namespace hangscope
