// All that the rules may know of a job. The sources make it, and it points into their snapshot.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collector/analysis/facts/known.h"
#include "collector/analysis/facts/waits.h"
#include "collector/analysis/facts/workload.h"
#include "schemas/snapshot/snapshot.h"
#include "schemas/summary/traits.h"

namespace hangscope {

// How a rank visibly works, or waits for what will end. A rate is 0 unless it counts as work.
struct WorkSigns {
  float cores = 0;
  float native_cores = 0;
  float children_cores = 0;
  float io_bytes = 0;  // a second
  float network_bytes = 0;
  float sleep_seconds = 0;  // that are left of one long sleep
  bool outsider = false;    // works while it holds the lock that the rank waits for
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

// There is one for each of perhaps a million ranks, so what few ranks have is kept apart.
struct RankFacts {
  const PlacedRank* placed = nullptr;  // see its `next_pids`
  const Activity* activity = nullptr;
  const Stack* stack = nullptr;  // the latest known
  const Place* place = nullptr;  // never null
  // These two are null if it gave no records.
  const Stance* stance = nullptr;
  const Summary::Row* row = nullptr;
  const RankCollectives* records = nullptr;  // in a large job, only if they were fetched
  // Operations that it entered later than this have been seen only once.
  int64_t settled_ns = INT64_MAX;
  double still_seconds = 0;  // for how long it has been seen not to move
  WorkSigns work;

  // 0 for a saved dump.
  double AgeOf(int64_t entered_ns) const {
    return row->taken_ns == 0 ? 0 : static_cast<double>(row->taken_ns - entered_ns) / 1e9;
  }
};

// An exception in flight, other than an error in communication.
struct Raised {
  const Raising* raising = nullptr;
  std::optional<Frame> at;
};

struct AwaitedThread {
  StackGroup thread;
  Link::How how = Link::kWorker;
  std::optional<Frame> line;  // of the user's code
};

// One rank's threads and helpers.
struct CloseUp {
  const RankCloseUp* seen = nullptr;
  std::vector<AwaitedThread> waits_on;  // each waits for the next
  std::optional<Link::How> loop;        // how the last of them waits for itself, or an earlier one
  bool awaits_children = false;
  bool has_own_threads = false;   // that run the job's code
  bool blocked_for_good = false;  // no timer, socket or file can wake it
  bool blocked_untimed = false;   // not even a timer that is beyond the slow limit

  // The thread at the end of the chain.
  const StackGroup& Last() const {
    return waits_on.empty() ? seen->groups.front() : waits_on.back().thread;
  }
};

// Ranks that have ended with no progress of the job in between, and of which one has failed.
struct Failure {
  RankSet ended;
  RankSet failed;
  RankSet own;             // those that did not fail in communication
  RankSet outright;        // those of which more is known than an exit code
  RankSet awaited;         // by those, so long that the job's own timeout may have ended them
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
  Rank NumberOf(const RankFacts& its) const { return static_cast<Rank>(&its - ranks.data()); }
  // All the ranks of the worlds that have any of these.
  RankSet WorldsOf(const RankSet& some) const {
    return worlds.size() < 2 ? all_ranks : WholeWorlds(worlds, some);
  }
  bool HasSeveralWorlds() const { return worlds.size() > 1 && !worlds[1].IsPart(); }
  // Null unless they were fetched.
  const RankDetails* DetailsOf(Rank rank) const {
    const auto found = std::ranges::find(details, rank, &RankDetails::rank);
    return found == details.end() ? nullptr : &*found;
  }
  // Null unless its threads were fetched.
  const CloseUp* CloseUpOf(Rank rank) const {
    const auto found = close_ups.find(rank);
    return found == close_ups.end() ? nullptr : &found->second;
  }
  // Those of `among` that are heard, and have neither exited nor been stopped.
  RankSet Present(const RankSet& among) const { return among - exited - stopped - unheard; }
  // The ranks of each.
  std::vector<RankSet> EachWorld() const;
  bool UsesGpus() const {
    return !on_gpu.empty() || std::ranges::count(traits, true, &Traits::host_runs_ahead) > 0;
  }
  const Traits& TraitsOf(const GroupSummary& group) const {
    return traits[&group - summary->groups.data()];
  }
  std::vector<Entry> EntriesOf(const RankFacts& its) const {
    return its.row == nullptr ? std::vector<Entry>() : summary->EntriesOf(*its.row);
  }
  // Its oldest record that is a wait.
  std::optional<Entry> FirstEntryOf(Rank rank) const {
    if (waits.first_entry[rank] == Waits::kNone) return std::nullopt;
    return summary->EntryOf(*ranks[rank].row, waits.first_entry[rank]);
  }
  // Those of `among` for which `test(its facts)` holds.
  RankSet Where(const RankSet& among, const auto& test) const {
    RankSet found;
    for (const RankSet some = among & everyone; const auto& [first, last] : some.Ranges()) {
      for (Rank rank = first; rank <= last; ++rank) {
        if (test(ranks[rank])) found.Add(rank);
      }
    }
    return found;
  }

  bool live = false;
  bool recorded = false;  // some rank gives records
  bool compared = false;  // there are two looks
  double watched_seconds = 0;
  Worlds worlds;                           // may be empty, for one world
  RankSet all_ranks;                       // of all of them
  RankSet everyone;                        // and the parts
  std::vector<RankFacts> ranks;            // of everyone
  const Summary* summary = &made_summary;  // or the look's own
  Summary made_summary;
  std::vector<Traits> traits;
  std::map<Rank, const RankCollectives*> call_sites;  // the records that have them
  std::map<Rank, Raised> raised;
  std::map<const Stack*, Place> places;

  RankSet joined;
  RankSet exited;
  RankSet stopped;
  RankSet unheard;
  RankSet unreported;  // no agent has ever spoken of them
  RankSet pausing;
  RankSet moving;         // they issued or finished an operation between the last two looks
  RankSet polling;        // they have renewed a sleep
  RankSet woken;          // their main thread has come out of a wait between those looks
  RankSet awaiting_work;  // or for a leader that does
  RankSet on_time;        // by hangscope.progress
  RankSet halted;         // the same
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

  std::span<const StepHistory> steps;
  std::vector<Trend> trends;  // of each world that has steps, the main one first
  std::map<Rank, Lateness> late;
  std::map<Rank, Workload> workloads;
  std::map<Rank, Glimpse> glimpses;
  std::vector<Pipeline> pipelines;
  std::vector<Rounds> rounds;

  Waits waits;
  std::vector<Awaited> awaited;
  std::deque<Awaited> channels;   // on which one process each may wait for another
  std::vector<Failure> failures;  // the oldest first
  std::map<Rank, CloseUp> close_ups;
  std::span<const RankDetails> details;
  std::span<const RankProfile> profiles;
  std::span<const KnockAnswer> knocks;
  const History* history = nullptr;
  const JobLog* log = nullptr;
  bool repeats = false;
};

}  // namespace hangscope
