// What both ends of the bus do with ZeroMQ. Heavy: include it from .cc files only.
#pragma once

#include <optional>
#include <string>
#include <zmq.hpp>

#include "broker/client/key.h"

namespace hangscope {

// One for the process. It is never destroyed, so exit does not wait for a socket.
zmq::context_t& BusContext();

// Broker and clients share one key pair; holding its secret half is what admits them.
struct KeyPair {
  explicit KeyPair(const Key& key);
  std::string secret_z85;
  std::string public_z85;
};

// Reports a socket's connection events. It must be read, or it stalls the socket.
class SocketMonitor {
 public:
  struct Event {
    uint16_t kind;
    int32_t value;
  };

  SocketMonitor(zmq::socket_t& watched, int events);
  SocketMonitor(const SocketMonitor&) = delete;
  ~SocketMonitor();

  std::optional<Event> Next();
  int Descriptor() const { return events_.get(zmq::sockopt::fd); }
  zmq::pollitem_t PollItem() { return {events_.handle(), 0, ZMQ_POLLIN, 0}; }

 private:
  zmq::socket_t& watched_;
  zmq::socket_t events_;
};

}  // namespace hangscope
