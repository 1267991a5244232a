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
  int32_t utilisation = -1;  // percent
  int64_t memory_used_bytes = -1;
  int64_t memory_bytes = -1;
  int32_t clock_mhz = -1;
  int32_t top_clock_mhz = -1;
  int32_t celsius = -1;
  std::vector<std::string> throttling;
  int64_t ecc_corrected = -1;  // both since the driver was loaded
  int64_t ecc_uncorrected = -1;
  std::vector<XidEvent> xids;  // the latest since the job began
  int32_t nvlinks_up = 0;
  int32_t nvlinks_lost = 0;  // they were up when the job began
  bool lost = false;         // it has fallen off the bus
  HANGSCOPE_MAP(index, name, uuid, ranks, utilisation, memory_used_bytes, memory_bytes, clock_mhz,
                top_clock_mhz, celsius, throttling, ecc_corrected, ecc_uncorrected, xids,
                nvlinks_up, nvlinks_lost, lost)
};

struct ErrorCounter {
  std::string name;
  int64_t total = 0;
  int64_t during_job = 0;
  HANGSCOPE_ROW(name, total, during_job)
};

struct NetworkPort {
  std::string name;   // "mlx5_0:1"
  std::string state;  // "ACTIVE", "DOWN", ...
  std::string rate;
  bool lost = false;                 // it was active when the job began, and is not now
  std::vector<ErrorCounter> errors;  // those above 0
  HANGSCOPE_MAP(name, state, rate, lost, errors)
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
