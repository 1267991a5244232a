// The output of `status`.
#pragma once

#include <string>

#include "schemas/bus/messages.h"
#include "schemas/payloads/devices.h"
#include "schemas/payloads/handlers.h"

namespace hangscope {

std::string StatusText(const RosterPage& roster, const std::string& broker,
                       const std::vector<ListedHandler>& handlers,
                       const std::vector<HostDevices>& devices);
std::string StatusJson(const RosterPage& roster, const std::string& broker,
                       const std::vector<ListedHandler>& handlers,
                       const std::vector<HostDevices>& devices);

}  // namespace hangscope
