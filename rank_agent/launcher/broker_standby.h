// Every launcher on the broker's host stands by to run it, and the port decides which one does.
#pragma once

#include "broker/client/address.h"

namespace hangscope {

// For a service process, since resolving and waiting can take long. Returns the listening socket
// once the port is free, or nothing if the address is another host's or the launcher has ended.
// Throws Error if the port can never be ours.
UniqueFd WaitForBrokerPort(const Address& address, bool everywhere);

// The same for a post that only one launcher on the broker's host may hold. The descriptor that
// holds it stays open across exec.
UniqueFd TakePost(const Address& broker, const std::string& name, bool waits);

}  // namespace hangscope
