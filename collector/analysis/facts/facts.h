// All that the rules may know of a job. The sources make it, and it points into their snapshot.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collector/analysis/facts/known.h"
#include "collector/analysis/facts/waits.h"
#include "schemas/snapshot/snapshot.h"

namespace hangscope {

// What differs between backends and recorders.
struct Traits {
  bool retires_on_timeout = false;  // an operation that timed out is recorded as finished
  bool retires_late = false;        // and any other a moment after its caller has gone on
  bool keeps_handles = false;       // a transfer stays open until it is waited for
  bool hides_batches = false;       // it records their transfers as if each were alone
  bool waits_spin = false;
  bool host_runs_ahead = false;  // so its times are not the operation's
};

// How a rank visibly works. A rate is 0 unless it counts as work.
struct WorkSigns {
  double cores = 0;
  double native_cores = 0;
  double children_cores = 0;
  double io_bytes = 0;  // a second
  double network_bytes = 0;
  bool changing_stack = false;
  bool importing = false;
  bool compiling = false;
  bool reporting = false;
  bool issuing = false;  // collectives
  bool operator==(const WorkSigns&) const = default;
};

struct Place {
  std::optional<Frame> line;  // of the user's code
  std::string call;           // the library function that it has called
};

struct RankFacts {
  const PlacedRank* placed = nullptr;
  const Activity* activity = nullptr;
  const Stack* stack = nullptr;  // the latest known
  const Place* place = nullptr;  // never null
  const RankCollectives* records = nullptr;
  const RankCollectives* call_sites = nullptr;  // the records that have them, if any do
  std::vector<const GroupSummary*> groups;      // in the order of its records' own
  // Operations that it entered later than this have been seen only once.
  int64_t settled_ns = INT64_MAX;
  double still_seconds = 0;  // for how long it has been seen not to move
  WorkSigns work;
  const Raising* raising = nullptr;  // unless it is an error in communication
  std::optional<Frame> raised_at;

  // 0 for a saved dump.
  double AgeOf(const CollectiveRecord& record) const {
    return records->taken_ns == 0
               ? 0
               : static_cast<double>(records->taken_ns - record.entered_ns) / 1e9;
  }
};

// One rank's threads and helpers.
struct CloseUp {
  std::vector<ThreadState> states;  // of its main thread
  std::vector<StackGroup> waits_on;
  bool blocked_for_good = false;  // no timer, socket or file can wake it
};

// Ranks that have ended with no progress of the job in between, and of which one has failed.
struct Failure {
  RankSet ended;
  RankSet failed;
  RankSet own;             // those that did not fail in communication
  RankSet outright;        // those of which more is known than an exit code
  RankSet asked;           // those that were asked to end
  bool requested = false;  // such a request came first
  bool outlived = false;   // the job has gone on since
};

// Something that is wrong with a GPU or a port, and that no finished operation has outlived.
struct DeviceFault {
  const HostDevices* host = nullptr;
  const Gpu* gpu = nullptr;  // null for a port
  RankSet ranks;             // all of the host's, for a port or a GPU of unknown owner
  bool placed = true;        // not so for such a GPU
  bool lasting = false;      // no kernel can run there again
};

struct Facts {
  Facts() = default;
  Facts(const Facts&) = delete;

  const RankFacts& operator[](Rank rank) const { return ranks[rank]; }
  bool UsesGpus() const {
    return !on_gpu.empty() || std::ranges::count(traits, true, &Traits::host_runs_ahead) > 0;
  }
  const Traits& TraitsOf(const GroupSummary& group) const { return traits[&group - groups.data()]; }
  // Those of `among` for which `test(its facts)` holds.
  RankSet Where(const RankSet& among, const auto& test) const {
    RankSet found;
    for (const Rank rank : (among & world).ToVector()) {
      if (test(ranks[rank])) found.Add(rank);
    }
    return found;
  }

  bool live = false;
  bool recorded = false;  // some rank gives records
  bool compared = false;  // there are two looks
  double watched_seconds = 0;
  RankSet world;
  std::vector<RankFacts> ranks;
  std::vector<GroupSummary> groups;
  std::vector<Traits> traits;
  std::map<const Stack*, Place> places;

  RankSet joined;
  RankSet exited;
  RankSet stopped;
  RankSet unheard;
  RankSet unreported;  // no agent has ever spoken of them
  RankSet pausing;
  RankSet moving;   // they issued or finished an operation between the last two looks
  RankSet on_time;  // by hangscope.progress
  RankSet halted;   // the same
  // What is known of them is not of the present: an old dump, or an answer that came late.
  RankSet stale;

  Known working;
  Known communicating;      // in a wait for other ranks, whether or not that is recorded
  RankSet elsewhere;        // plainly in something else than communication
  RankSet joining_threads;  // which may be in communication for them
  RankSet on_gpu;           // seen to wait for their GPU
  RankSet spinning;         // they burn a core in what may be such a wait
  RankSet transferring;     // in communication, and their bytes move
  RankSet reporting_out;    // a thread in the background sends, as a logger does
  RankSet stirring;         // a native thread runs that may compute, or only spin
  RankSet standing;         // on a line that only native frames can explain

  Known computing;       // on their GPU, as opposed to spinning or idling there
  RankSet throttled;     // their GPU, to well below the clock of most others
  RankSet with_devices;  // whose GPUs or ports have been read
  std::vector<DeviceFault> device_faults;

  Waits waits;
  std::vector<Failure> failures;  // the oldest first
  std::map<Rank, CloseUp> close_ups;
  std::span<const RankProfile> profiles;
  std::span<const KnockAnswer> knocks;
  const History* history = nullptr;
};

}  // namespace hangscope
