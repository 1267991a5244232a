// Every switch of the rig. Each stands for something that only a real device could settle, so the
// product must be right under all of their values.
// Only a device can also show: whether the real libraries' frames unwind, non-blocking
// communicators, network errors, what mismatched calls do, Triton, and numerical results.
#pragma once

#include <sched.h>
#include <unistd.h>

#include <cstdlib>

namespace rig {

struct Switches {
  static int Read(const char* name, int otherwise) {
    const char* text = std::getenv(name);
    return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
  }

  // A launch that waits for room in its queue also blocks every event query.
  bool driver_lock = Read("STANDIN_DRIVER_LOCK", 0) != 0;
  // How much unfinished work a stream takes before a launch waits.
  unsigned queue_depth = Read("STANDIN_QUEUE_DEPTH", 1024);
  // The host's waits yield or sleep. With neither they spin.
  bool yield = Read("STANDIN_YIELD", 0) != 0;
  bool sleep = Read("STANDIN_SLEEP", 0) != 0;
  // Once there is a file named `fault-PID`, every event query of that process fails.
  bool faults = Read("STANDIN_FAULTS", 0) != 0;
  int devices = Read("STANDIN_DEVICES", 8);
  // What ncclGetVersion says. It also limits the version of the profiler's interface.
  int nccl_version = Read("STANDIN_NCCL_VERSION", 23007);
};

inline const Switches& TheSwitches() {
  static const Switches switches;
  return switches;
}

// The waits are templates, so that a native stack shows each in the library that really has it.

// How the device waits: a real one costs the host nothing.
void Doze(const auto& done) {
  for (int pause_us = 20; !done(); pause_us += pause_us < 4000 ? pause_us / 4 : 0) usleep(pause_us);
}

// How a thread of the host waits.
void Spin(const auto& done) {
  if (TheSwitches().sleep) return Doze(done);
  for (const bool yield = TheSwitches().yield; !done();)
    if (yield) sched_yield();
}

}  // namespace rig
