// One encrypted connection to the broker, used by one thread. After kRejected or kClosed, make a
// new one: that rereads the key and leaves no old message queued for a new broker.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include "broker/client/address.h"
#include "schemas/base/clock.h"
#include "schemas/bus/messages.h"

namespace hangscope {

class Connection {
 public:
  enum class Event {
    kIdle,       // the deadline passed, or a descriptor of the caller's is readable
    kNobody,     // nothing listens there; connecting goes on
    kConnected,  // the handshake is done
    kRejected,   // the handshake failed
    kClosed,
    kMessage,
  };

  // Throws Error if there is no usable key.
  explicit Connection(const Address& broker);
  ~Connection();

  // Fills `message` on kMessage. Throws Error if a message is malformed.
  Event Wait(Instant deadline, Message& message, std::span<const int> wake_on = {});
  // One of them becomes readable when Wait, having returned kIdle, may have something new.
  std::array<int, 2> Descriptors() const;
  // Never blocks. False if the broker has stopped reading.
  bool Send(const Message& message);

 private:
  struct Sockets;
  std::unique_ptr<Sockets> sockets_;
  bool connected_ = false;
};

// Waits briefly for what closed connections had still to send. None may be open, or follow.
void FlushBus();

}  // namespace hangscope
