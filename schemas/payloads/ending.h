// How a rank has left the job, or is leaving it.
#pragma once

#include <csignal>
#include <cstdint>
#include <string>

#include "schemas/payloads/stacks.h"

namespace hangscope {

struct Ending {
  // When it first showed, on the host's wall clock: destroy_process_group and Python's exit count.
  int64_t time_ns = 0;
  int64_t cause_ns = 0;  // when the signal, exception or code became known
  int32_t signal = 0;
  int32_t exit_code = -1;  // if known
  std::string exception;   // uncaught: its type and first line, and those of its root cause
  Stack traceback;
  std::string thread;  // that got the signal, unless it was the main one
  bool out_of_memory = false;
  bool announced = false;  // by its probe, before any other rank could notice
  HANGSCOPE_MAP(time_ns, cause_ns, signal, exit_code, exception, traceback, thread, out_of_memory,
                announced)
  bool operator==(const Ending&) const = default;

  // By Ctrl-C, a scheduler or its launcher. A handler's exit code is 128 more than the signal.
  bool Requested() const {
    const int asked_by = signal != 0 ? signal : exit_code - 128;
    return asked_by == SIGTERM || asked_by == SIGINT || asked_by == SIGHUP;
  }
  bool Failed() const {
    return !Requested() && (signal != 0 || exit_code > 0 || !exception.empty());
  }
};

}  // namespace hangscope
