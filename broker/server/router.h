// The broker's sockets: admits holders of the key, and turns ZeroMQ's frames and events into
// messages and disconnects. One thread owns it.
#pragma once

#include <memory>

#include "broker/client/key.h"
#include "broker/server/peers.h"
#include "schemas/base/clock.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

class Broker;

class Router : public Peers {
 public:
  Router(UniqueFd listener, const Key& key);
  ~Router() override;

  bool Send(PeerId peer, const Message& message) override;

  // Waits until `deadline` at most, and hands what arrived to `broker`. Returns whether `watched`,
  // a descriptor or -1, became readable or was closed.
  bool Poll(Broker& broker, Instant deadline, int watched);

 private:
  class Sockets;
  std::unique_ptr<Sockets> sockets_;
};

}  // namespace hangscope
