// `bare-round CONNECTIONS`: the floor under any request. It prints the median seconds for a
// broadcast and a 2 kB reply from each connection, over CURVE on loopback, with nothing decoded.
#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <vector>
#include <zmq_addon.hpp>

#include "broker/client/address.h"
#include "broker/client/zeromq.h"
#include "schemas/base/clock.h"
#include "schemas/base/system.h"

namespace hangscope {
namespace {

// As in the simulator.
constexpr int kConnectionsPerProcess = 512;

[[noreturn]] void Answer(const KeyPair& keys, uint16_t port, int count) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setpriority(PRIO_PROCESS, 0, 19);
  const std::string reply(2048, 'x');
  const int readable = epoll_create1(0);
  std::vector<zmq::socket_t> dealers;
  const auto serve = [&](zmq::socket_t& dealer) {
    for (zmq::message_t request; dealer.recv(request, zmq::recv_flags::dontwait);)
      dealer.send(zmq::buffer(reply));
  };
  for (int i = 0; i < count; ++i) {
    zmq::socket_t& dealer = dealers.emplace_back(BusContext(), zmq::socket_type::dealer);
    dealer.set(zmq::sockopt::curve_serverkey, keys.public_z85);
    dealer.set(zmq::sockopt::curve_publickey, keys.public_z85);
    dealer.set(zmq::sockopt::curve_secretkey, keys.secret_z85);
    dealer.set(zmq::sockopt::handshake_ivl, 0);
    dealer.connect(fmt::format("tcp://127.0.0.1:{}", port));
    dealer.send(zmq::buffer(reply));
    epoll_event event{EPOLLIN, {.fd = i}};
    epoll_ctl(readable, EPOLL_CTL_ADD, dealer.get(zmq::sockopt::fd), &event);
    serve(dealer);
  }
  while (true) {
    epoll_event events[kConnectionsPerProcess];
    const int ready = epoll_wait(readable, events, std::size(events), -1);
    for (int i = 0; i < ready; ++i) serve(dealers[events[i].data.fd]);
  }
}

double MedianRound(int connections) {
  RaiseDescriptorLimit();
  const KeyPair keys(Key{1});
  UniqueFd listener = Listen({"127.0.0.1", 0});
  for (int first = 0; first < connections; first += kConnectionsPerProcess) {
    if (fork() == 0)
      Answer(keys, BoundPort(listener), std::min(kConnectionsPerProcess, connections - first));
  }
  zmq::socket_t router(BusContext(), zmq::socket_type::router);
  router.set(zmq::sockopt::curve_server, true);
  router.set(zmq::sockopt::curve_secretkey, keys.secret_z85);
  router.set(zmq::sockopt::handshake_ivl, 0);
  router.set(zmq::sockopt::use_fd, listener.Release());
  router.bind("tcp://127.0.0.1:1");  // Only a label: the socket is already bound.
  const auto gather = [&] {
    std::vector<std::string> routes(connections);
    for (std::string& route : routes) route = zmq::multipart_t(router).popstr();
    return routes;
  };
  const std::vector<std::string> routes = gather();
  std::array<double, 5> rounds{};
  for (double& seconds : rounds) {
    const Instant start = Clock::now();
    for (const std::string& route : routes) {
      router.send(zmq::buffer(route), zmq::send_flags::sndmore);
      router.send(zmq::str_buffer("stacks"));
    }
    gather();
    seconds = Seconds(Clock::now() - start);
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

}  // namespace
}  // namespace hangscope

int main(int argc, char** argv) {
  fmt::print("{}\n", hangscope::MedianRound(std::stoi(argv[argc - 1])));
}
