// `hangscope serve`: the web page, the JSON API and the metrics of one job.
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
  // Under a launcher we serve only its job, and leave when standard input ends.
  std::optional<std::string> launchers_job;
};

// Outlasts the broker, and goes on when one is back. Throws Error if it cannot listen.
[[noreturn]] void Serve(const ServeOptions& options);

}  // namespace hangscope
