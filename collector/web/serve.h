// The web page, the JSON API and the metrics of one job.
#pragma once

#include <optional>
#include <string>

#include "broker/client/address.h"
#include "schemas/base/clock.h"
#include "schemas/flags/page_settings.h"

namespace hangscope {

struct ServeOptions {
  Address broker;
  PageSettings page;
  std::string incidents;  // the watchdog's folder
  std::optional<double> hang_after_seconds;
  Duration timeout;
  bool json = false;  // once it listens, print where on stdout
  // Under a launcher we serve only its job.
  std::optional<std::string> launchers_job;
};

class Audience;

// Serves on threads of its own for as long as the process lives, and shows what the result is told.
// Throws Error if it cannot listen.
Audience& StartPage(const ServeOptions& options);
// Removes the file that holds its token. Any thread may call it.
void ForgetPageToken();

}  // namespace hangscope
