// Watches a job unattended: follows its pulses, looks when the Monitor says so, and records
// incidents.
#pragma once

#include <optional>
#include <string>

#include "broker/client/address.h"
#include "schemas/flags/watch_settings.h"

namespace hangscope {

struct WatchOptions {
  Address broker;
  WatchSettings settings;
  bool json = false;  // also print each verdict on stdout
  // Under a launcher we serve only its job, wait for the broker without a word, and leave when
  // standard input ends. Alone, we leave when the broker has gone.
  std::optional<std::string> launchers_job;
  // On a standby's host: when the lost broker was last heard. Its watchdog saw all until then.
  std::optional<int64_t> took_over_ns;
};

// Returns whether there was an incident. Throws Error if, alone, it cannot reach the broker at all.
bool Watch(const WatchOptions& options);

}  // namespace hangscope
