// The `devices` command: the health of a host's GPUs and InfiniBand ports. -1 stands for unknown.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

struct XidEvent {
  int32_t code = 0;
  int64_t age_ms = 0;
  HANGSCOPE_ROW(code, age_ms)
};

struct Gpu {
  int32_t index = 0;  // as nvidia-smi counts
  std::string name;
  std::string uuid;
  RankSet ranks;             // that have a context on it
  RankSet owners;            // that have more memory on it than on any other
  int32_t utilisation = -1;  // percent of the time, which a waiting kernel fills too
  int32_t memory_activity = -1;
  int32_t power_percent = -1;  // of its limit
  int64_t memory_used_bytes = -1;
  int64_t memory_bytes = -1;
  int32_t clock_mhz = -1;
  int32_t top_clock_mhz = -1;
  int32_t celsius = -1;
  std::vector<std::string> throttling;
  int64_t ecc_corrected = -1;  // both since the driver was loaded
  int64_t ecc_uncorrected = -1;
  int64_t ecc_uncorrected_at_start = 0;
  std::vector<XidEvent> xids;  // the latest since the job began
  int32_t nvlinks_up = 0;
  int32_t nvlinks_lost = 0;  // they were up when the job began
  bool lost = false;         // it has fallen off the bus
  int32_t error = 0;         // NVML's code for any other reason why it cannot be asked
  HANGSCOPE_MAP(owners, memory_activity, power_percent, ecc_uncorrected_at_start, error, index,
                name, uuid, ranks, utilisation, memory_used_bytes, memory_bytes, clock_mhz,
                top_clock_mhz, celsius, throttling, ecc_corrected, ecc_uncorrected, xids,
                nvlinks_up, nvlinks_lost, lost)

  static constexpr int32_t kNeedsReset = 16;
  int64_t NewEccErrors() const {
    return ecc_uncorrected_at_start < 0 ? 0 : ecc_uncorrected - ecc_uncorrected_at_start;
  }
  // A busy GPU is at its power cap as a rule, so that counts only when it costs much.
  bool Throttled() const {
    return throttling.size() > 1 ||
           (!throttling.empty() &&
            (throttling[0] != "power cap" || (clock_mhz > 0 && 2 * clock_mhz < top_clock_mhz)));
  }
};

struct ErrorCounter {
  std::string name;
  int64_t total = 0;
  int64_t during_job = 0;
  int64_t recent = 0;  // since the reading before
  bool full = false;   // it has stuck at its limit
  HANGSCOPE_ROW(name, total, during_job, recent, full)
};

struct NetworkPort {
  std::string name;   // "mlx5_0:1"
  std::string state;  // "ACTIVE", "DOWN", ...
  std::string rate;
  bool lost = false;                 // it was active when the job began, and is not now
  std::vector<ErrorCounter> errors;  // those above 0
  std::string rate_at_start;         // if that was higher
  int64_t lost_ms_ago = -1;
  int64_t bytes_during_job = 0;  // sent and received
  int64_t bytes_per_second = 0;
  int64_t recent_ms = -1;  // the age of the reading before
  HANGSCOPE_MAP(name, state, rate, lost, errors, rate_at_start, lost_ms_ago, bytes_during_job,
                bytes_per_second, recent_ms)
};

struct HostDevices {
  std::string host;
  RankSet ranks;
  std::vector<Gpu> gpus;
  std::vector<NetworkPort> ports;
  std::string stuck;  // a call of a driver that has not returned, so that the rest is old
  HANGSCOPE_MAP(host, ranks, gpus, ports, stuck)
};

}  // namespace hangscope
