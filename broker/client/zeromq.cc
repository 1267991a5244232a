#include "broker/client/zeromq.h"

#include <atomic>
#include <cstring>

#include "schemas/base/error.h"

namespace hangscope {

zmq::context_t& BusContext() {
  // The default of 1,023 sockets cannot be raised once one exists.
  constexpr int kMaxSockets = 16384;
  static auto* context = new zmq::context_t(1, kMaxSockets);
  return *context;
}

KeyPair::KeyPair(const Key& key) : secret_z85(40, '\0'), public_z85(40, '\0') {
  zmq_z85_encode(secret_z85.data(), key.data(), key.size());
  if (zmq_curve_public(public_z85.data(), secret_z85.c_str()) != 0) {
    throw Error("this libzmq has no CURVE: install one built with libsodium");
  }
}

SocketMonitor::SocketMonitor(zmq::socket_t& watched, int events)
    : watched_(watched), events_(BusContext(), zmq::socket_type::pair) {
  static std::atomic<uint64_t> count = 0;
  const std::string endpoint = fmt::format("inproc://monitor-{}", ++count);
  if (zmq_socket_monitor(watched.handle(), endpoint.c_str(), events) != 0) throw zmq::error_t();
  events_.set(zmq::sockopt::rcvhwm, 1 << 20);
  events_.connect(endpoint);
}

SocketMonitor::~SocketMonitor() {
  zmq_socket_monitor(watched_.handle(), nullptr, 0);
}

std::optional<SocketMonitor::Event> SocketMonitor::Next() {
  zmq::message_t head;
  zmq::message_t endpoint;
  if (!events_.recv(head, zmq::recv_flags::dontwait) || !events_.recv(endpoint)) return {};
  Event event{};
  std::memcpy(&event.kind, head.data(), sizeof(event.kind));
  std::memcpy(&event.value, head.data<char>() + sizeof(event.kind), sizeof(event.value));
  return event;
}

}  // namespace hangscope
