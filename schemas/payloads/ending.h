// How a rank has left the job, or is leaving it.
#pragma once

#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

struct Exception {
  std::string type;
  std::string message;  // its first line
  // By `raise ... from None`. Its message is then only the word that shows it was in communication.
  bool hidden = false;
  HANGSCOPE_ROW(type, message, hidden)
  bool operator==(const Exception&) const = default;
};

struct Ending {
  // When it first showed, on the host's wall clock: destroy_process_group and Python's exit count.
  int64_t time_ns = 0;
  int64_t cause_ns = 0;  // when the signal, exception or code became known
  int32_t signal = 0;
  int32_t exit_code = -1;             // if known
  std::vector<Exception> exceptions;  // the uncaught one, and then its root causes
  std::string thread;                 // that got the signal, unless it was the main one
  bool out_of_memory = false;
  bool announced = false;   // by its probe, before any other rank could notice
  bool alone = false;       // of a signal to end that its launcher's other ranks did not get
  bool deliberate = false;  // its exception began at a `raise` or an `assert`
  RankSet passed_on_from;   // its exception is theirs, as dcp.save hands one to every rank
  std::vector<Exception> handling;  // as it left its group, which may be long before it ends
  HANGSCOPE_MAP(time_ns, cause_ns, signal, exit_code, exceptions, thread, out_of_memory, announced,
                alone, deliberate, passed_on_from, handling)
  bool operator==(const Ending&) const = default;

  // By Ctrl-C, a scheduler or its launcher. A handler's exit code is 128 more than the signal.
  bool Requested() const {
    const int asked_by = signal != 0 ? signal : exit_code - 128;
    return asked_by == SIGTERM || asked_by == SIGINT || asked_by == SIGHUP;
  }
  bool Failed() const {
    return alone || (!Requested() && (signal != 0 || exit_code > 0 || !exceptions.empty()));
  }
};

}  // namespace hangscope
