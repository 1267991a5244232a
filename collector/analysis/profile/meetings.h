// Who came last to each collective. It takes ranks one at a time, and keeps a row for each
// collective but nothing for each of its members.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "collector/analysis/profile/interval.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

struct Meeting {
  int64_t last_ns = INT64_MIN;
  Rank last = 0;
  int32_t arrivals = 0;
};

// One rank's time in one operation, as far as it lies within the window.
struct Stay {
  enum End { kMeasured, kLastArrival, kUnknown, kUnfinished };

  uint32_t record = 0;
  Interval span;
  End end = kUnknown;
  int64_t waiting_until = 0;  // what counts as time in a collective
  int64_t held_until = 0;     // the part of that before the others had come
  RankSet held_by;
  const Meeting* meeting = nullptr;  // if another member was seen
};

// What tells a group from all others, on every rank.
using GroupKey = std::tuple<std::string, std::string, RankSet>;
// Nothing if its calls cannot be paired across ranks.
std::optional<GroupKey> KeyOf(const ProcessGroup& group);

class Meetings {
 public:
  static constexpr size_t kMostMeetings = 1 << 20;

  explicit Meetings(Interval window) : window_(window) {}

  void Add(const RankCollectives& records);
  // Once all ranks have been added. In order of their beginning.
  std::vector<Stay> StaysOf(const RankCollectives& records) const;

  bool Full() const { return count_ >= kMostMeetings; }

 private:
  struct Group {
    std::unordered_map<int64_t, Meeting> meetings;
    std::map<int64_t, RankSet> ranks_by_reach;
  };

  void Explain(const RankCollectives& records, const Group* group, Stay& stay) const;

  const Interval window_;
  std::map<GroupKey, Group> groups_;
  size_t count_ = 0;
};

}  // namespace hangscope
