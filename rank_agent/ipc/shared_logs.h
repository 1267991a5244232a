// What a job may write at every step, and so writes in place. The agent reads it while the rank
// runs, is stopped or is dead. Any thread may write, and none waits. Untouched pages cost nothing.
#pragma once

#include <algorithm>
#include <vector>

#include "rank_agent/ipc/published.h"

namespace hangscope::probe {

template <typename Row, size_t kCapacity>
class RowRing {
 public:
  // Returns its ticket, which counts the rows from 1.
  uint64_t Add(const Row& row) {
    const uint64_t ticket = ++count_;
    slots_[ticket % kCapacity].Write(ticket, row);
    return ticket;
  }
  uint64_t Count() const { return count_; }
  std::optional<Row> At(uint64_t ticket) const { return slots_[ticket % kCapacity].Read(ticket); }
  // Those that it still holds, the oldest first.
  void ForEach(const auto& visit) const {
    const uint64_t count = count_;
    for (uint64_t back = std::min<uint64_t>(count, kCapacity); back > 0; --back) {
      if (const auto row = At(count - back + 1)) visit(count - back + 1, *row);
    }
  }

 private:
  std::atomic<uint64_t> count_;
  std::array<Published<Row>, kCapacity> slots_;
};

struct Route {
  int32_t group;  // counts the groups noted
  int32_t peer;   // a position in the group, or -1 for any
  int64_t sends;
  bool operator==(const Route&) const = default;
};

struct TransferRow {
  Route route;
  int64_t entered_ns;
};

// Gloo's sends and recvs, which its recorder leaves out.
struct TransferLog {
  static constexpr size_t kKept = 1024;
  static constexpr size_t kMostRoutes = 1 << 15;

  uint64_t Begin(const Route& route, int64_t now_ns) {
    uint64_t known = routes.Count();
    while (known > 0 && routes.At(known) != route) --known;
    // Two threads may add the same route, whose totals then add up.
    if (known == 0 && routes.Count() + 1 < kMostRoutes) known = routes.Add(route);
    ++totals[known % kMostRoutes];
    return rows.Add({route, now_ns});
  }
  void End(uint64_t ticket, int64_t now_ns) {
    if (rows.At(ticket)) ends[ticket % kKept].Write(ticket, now_ns);
  }

  RowRing<TransferRow, kKept> rows;
  std::array<Published<int64_t>, kKept> ends;
  RowRing<Route, kMostRoutes> routes;
  std::array<std::atomic<int64_t>, kMostRoutes> totals;  // since the start, by a route's ticket
};

// The name that a thread gives to its collectives from then on. An empty one is none.
struct LabelRow {
  int64_t since_ns;
  uint64_t thread;  // its pthread_t
  char name[176];
};

struct SharedLogs {
  std::atomic<int64_t> reports;  // of hangscope.progress
  std::atomic<int64_t> step;
  std::atomic<int64_t> reported_ns;   // on the wall clock
  std::atomic<int64_t> pause_end_ns;  // on the steady clock
  TransferLog transfers;
  // Two for each entry that the flight recorder holds by default. Always on, since the collective
  // that hangs was named before anybody asked.
  RowRing<LabelRow, 4096> labels;
};

}  // namespace hangscope::probe
