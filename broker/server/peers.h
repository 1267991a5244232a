// How the broker's logic reaches its peers, so that it can be tested without sockets.
#pragma once

#include <cstdint>

#include "schemas/bus/messages.h"

namespace hangscope {

// One connection. Never reused.
using PeerId = uint64_t;
inline constexpr PeerId kNoConnection = 0;

class Peers {
 public:
  virtual ~Peers() = default;
  // Never blocks. False if the peer is gone or has stopped reading.
  virtual bool Send(PeerId peer, const Message& message) = 0;
};

}  // namespace hangscope
