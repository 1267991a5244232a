#include "rank_agent/launcher/broker_standby.h"

#include <poll.h>
#include <sys/prctl.h>

#include "rank_agent/ipc/unix_socket.h"
#include "rank_agent/launcher/service.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"

namespace hangscope {
namespace {

bool LauncherEndsWithin(int milliseconds) {
  pollfd lifeline{STDIN_FILENO, POLLIN, 0};
  return poll(&lifeline, 1, milliseconds) > 0;
}

// A cluster's DNS may learn a node's name only once that node is up. The agent reports a name that
// never resolves.
bool ResolvesToThisHost(const Address& address) {
  do {
    try {
      return IsLocal(address);
    } catch (const Error&) {
    }
  } while (!LauncherEndsWithin(2000));
  return false;
}

}  // namespace

UniqueFd WaitForBrokerPort(const Address& address, bool everywhere) {
  // Another launcher's broker has the port a moment before it answers there.
  constexpr int kKnocks = 2;
  prctl(PR_SET_NAME, "standby");
  if (!ResolvesToThisHost(address)) return {};
  int knocks_left = kKnocks;
  do {
    if (UniqueFd listener = Listen(address, everywhere)) return listener;
    if (knocks_left == 0) continue;
    if (Knock(address) == Listener::kZeroMq) {
      knocks_left = 0;
    } else if (--knocks_left == 0) {
      Warn(ExplainRejection(address, Listener::kForeign));
    }
  } while (!LauncherEndsWithin(500));
  return {};
}

UniqueFd TakePost(const Address& broker, const std::string& name, bool waits) {
  prctl(PR_SET_NAME, "watch-standby");
  if (!ResolvesToThisHost(broker)) return {};
  UniqueFd post(socket(AF_UNIX, SOCK_STREAM, 0));
  const probe::SocketName address(name);
  const auto take = [&] { return bind(post.Get(), address.Raw(), address.size) == 0; };
  if (take()) return post;
  if (!waits) return {};
  // The holder stands for us, so our launcher has nothing to wait for.
  constexpr char kNews = Service::kConnected;
  send(STDIN_FILENO, &kNews, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  while (!LauncherEndsWithin(500)) {
    if (take()) return post;
  }
  return {};
}

}  // namespace hangscope
