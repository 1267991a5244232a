#include "collector/web/gate.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "schemas/base/sockets.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// Without the port, which a tunnel changes.
std::string NameIn(std::string host) {
  const size_t port = host.find_last_not_of("0123456789");
  if (port != std::string::npos && host[port] == ':') host.resize(port);
  for (char& letter : host) letter = static_cast<char>(std::tolower(letter));
  return host;
}

bool IsIpAddress(const std::string& name) {
  in6_addr address{};
  if (name.starts_with('[') && name.ends_with(']'))
    return inet_pton(AF_INET6, name.substr(1, name.size() - 2).c_str(), &address) == 1;
  return inet_pton(AF_INET, name.c_str(), &address) == 1;
}

// Under these names a browser says which site a request comes from. Under 0.0.0.0 it does not.
bool IsLoopbackName(const std::string& name) {
  return name == "localhost" || name == "[::1]" || (name.starts_with("127.") && IsIpAddress(name));
}

bool ComesFromAnotherSite(const HttpRequest& request) {
  // Any page may have the browser prefetch an address, which then seems to come from no site.
  if (request.headers.contains("sec-purpose")) return true;
  if (const std::string site = request.Header("sec-fetch-site"); !site.empty())
    return site != "same-origin" && site != "none";
  // Our page's own, behind a proxy that changes Host. No other site's may add a header unless we
  // allow it, which we never do.
  if (request.Header("x-requested-with") == "hangscope") return false;
  for (const char* name : {"origin", "referer"}) {
    const std::string source = request.Header(name);
    const std::vector<std::string_view> parts = Split(source, '/');
    if (!source.empty() && (parts.size() < 3 || parts[2] != request.Header("host"))) return true;
  }
  return false;
}

// A proxy on this host connects as our user, on behalf of anybody.
bool IsForwarded(const HttpRequest& request) {
  return request.headers.contains("forwarded") || request.headers.contains("x-forwarded-for") ||
         request.headers.contains("x-real-ip");
}

// Takes equally long wherever they differ.
bool SameSecret(std::string_view given, std::string_view secret) {
  if (given.size() != secret.size()) return false;
  int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference |= given[i] ^ secret[i];
  return difference == 0;
}

// The user whose socket is connected from `peer`, if that is on loopback and the kernel tells.
std::optional<uid_t> LoopbackPeersOwner(Address peer, uint16_t our_port) {
  if (peer.host.starts_with("::ffff:")) peer.host.erase(0, peer.host.rfind(':') + 1);
  if (!peer.IsLoopback()) return std::nullopt;
  std::optional<uid_t> owner;
  for (const TcpSocket& socket : ListTcpSockets()) {
    if (Address{socket.host, socket.port} != peer || socket.peer_port != our_port) continue;
    // A socket that has been closed is listed as root's, whoever had it.
    if (socket.inode == 0 || owner.value_or(socket.owner) != socket.owner) return std::nullopt;
    owner = socket.owner;
  }
  return owner;
}

}  // namespace

Gate::Gate(std::string token, std::string whereabouts, uint16_t port,
           const std::vector<std::string>& names)
    : token_(std::move(token)), whereabouts_(std::move(whereabouts)), port_(port) {
  for (const std::string& name : names) names_.insert(NameIn(name));
}

// There is no cookie, since a browser would send it to every user's port on this host.
bool Gate::HoldsToken(const HttpRequest& request) const {
  return SameSecret(request.Text("token"), token_) ||
         SameSecret(request.Header("authorization"), "Bearer " + token_);
}

void Gate::Admit(const HttpRequest& request) const {
  // Another site's name can be made to resolve to this host, and its page is then of our origin.
  const std::string name = NameIn(request.Header("host"));
  if (name != "localhost" && !IsIpAddress(name) && !names_.contains(name)) {
    throw HttpError(kForbidden,
                    "'{}' is not a name of this page: if it is your proxy's, add it with "
                    "--allow-host",
                    Printable(name));
  }
  if (ComesFromAnotherSite(request)) {
    throw HttpError(kForbidden,
                    "another site's page may not start a request here: paste the address into the "
                    "address bar");
  }
  if (HoldsToken(request)) return;
  if (IsLoopbackName(name) && !IsForwarded(request) &&
      LoopbackPeersOwner(request.peer, port_) == geteuid())
    return;
  throw HttpError(kForbidden,
                  "this needs the token, as `?token=TOKEN` or `Authorization: Bearer TOKEN`: {}",
                  whereabouts_);
}

}  // namespace hangscope
