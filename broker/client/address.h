// Where a broker is, and the plain TCP operations on that address. Nothing here needs ZeroMQ.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "schemas/base/unique_fd.h"

namespace hangscope {

struct Address {
  std::string host;
  uint16_t port = 0;

  // Reads HOST:PORT or [IPV6]:PORT. "localhost" becomes 127.0.0.1, so that both ends agree on a
  // family. Throws Error.
  static Address Parse(std::string_view text);
  std::string ToString() const;
  bool IsLoopback() const { return host.starts_with("127.") || host == "::1"; }
  bool operator==(const Address&) const = default;
};

// Whether the host resolves to an address of this machine. Throws Error if it does not resolve.
bool IsLocal(const Address& address);

// A listening socket, or an empty one if the port is in use; other failures throw Error. Port 0
// takes any free port. A host name listens on every interface, since a host often resolves its own
// name to loopback while the other hosts do not. Given `everywhere`, so does an IP address.
UniqueFd Listen(const Address& address, bool everywhere = false);
uint16_t BoundPort(const UniqueFd& socket);

// ZeroMQ tries only one of a name's addresses. Where there are several, this gives the first that
// takes a connection, waiting up to a second for each. Otherwise it gives `address`.
Address Reachable(const Address& address);

// This host's end of the way to an address.
struct Route {
  std::string own_ip;  // empty if there is no way
  bool link_up = false;
};
Route RouteTo(const Address& address);

// The first few IP addresses at which other hosts might reach this one.
std::vector<std::string> OwnAddresses();

// Empty if it cannot be made within a second, which is also how long each read or write waits.
UniqueFd ConnectTo(const Address& address);

// Whether the host's kernel answers at all, on a port that nobody uses. Takes up to a second.
bool HostAnswers(const std::string& host);

// kNone is a refusal by the host. kForeign is also a broker that has been stopped.
enum class Listener { kNone, kUnreachable, kZeroMq, kForeign };
inline bool IsNobody(Listener listener) {
  return listener == Listener::kNone || listener == Listener::kUnreachable;
}

// Who listens there, going by its greeting. Takes up to two seconds.
Listener Knock(const Address& address);

// The end of a message about the key: the command that fetches it, unless the broker is on
// loopback.
std::string HowToFetchKey(const Address& broker);

// What to tell a user whose handshake failed.
std::string ExplainRejection(const Address& broker, Listener listener);

}  // namespace hangscope
