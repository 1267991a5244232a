// The agent's end of the line to its launcher. Any thread may use it.
#pragma once

#include <sys/socket.h>

#include "broker/client/address.h"
#include "rank_agent/ipc/launcher_line.h"

namespace hangscope {

inline void TellLauncher(AgentNews news, const Address& address = {}) {
  address.ToString().copy(news.address, sizeof(news.address) - 1);
  send(STDIN_FILENO, &news, sizeof(news), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace hangscope
