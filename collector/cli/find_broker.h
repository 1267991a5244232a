#pragma once

#include <string>

#include "broker/client/address.h"

namespace hangscope {

// `chosen` (the value of --broker), else HANGSCOPE_BROKER, else that of the only job which this
// user runs on this host. Throws Error, listing the jobs if there are several.
Address FindBroker(const std::string& chosen);

}  // namespace hangscope
