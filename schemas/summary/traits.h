// What differs between backends and recorders.
#pragma once

#include "schemas/payloads/collectives.h"

namespace hangscope {

struct Traits {
  bool retires_on_timeout = false;  // an operation that timed out is recorded as finished
  bool retires_late = false;        // and any other a moment after its caller has gone on
  bool keeps_handles = false;       // a transfer stays open until it is waited for
  bool hides_batches = false;       // it records their transfers as if each were alone
  bool waits_spin = false;
  bool host_runs_ahead = false;  // so its times are not the operation's
};

inline Traits TraitsOf(const ProcessGroup& group) {
  using namespace std::string_view_literals;
  if (group.backend == "gloo"sv)
    return {.retires_on_timeout = true, .retires_late = true, .keeps_handles = true};
  return {.hides_batches = group.backend == "nccl2"sv, .waits_spin = true, .host_runs_ahead = true};
}

}  // namespace hangscope
