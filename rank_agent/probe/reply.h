// The probe's end of one request's socket, which it closes.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "rank_agent/ipc/wire.h"

namespace hangscope::probe {

class Reply {
 public:
  explicit Reply(int socket);
  Reply(Reply&& other) noexcept;
  ~Reply();

  // What the agent wrote before it handed over the socket.
  std::string ReadArguments() const;
  // Returns whether the agent still listens.
  bool Send(ReplyStatus status, std::string_view bytes) const;
  bool Abandoned() const;
  // Returns whether the agent has said that it wants the result now, or has gone.
  bool WaitForStop(std::chrono::milliseconds patience) const;

 private:
  int socket_;
};

}  // namespace hangscope::probe
