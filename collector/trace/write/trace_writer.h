// Writes Chrome trace JSON as a stream, and hands out ids that are unique within it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "collector/analysis/profile/interval.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

// Text from a job as a JSON string, in ASCII.
std::string JsonString(const std::string& text);
void AppendMicroseconds(std::string& text, int64_t nanoseconds);

struct TraceTrack {
  uint32_t pid = 0;
  uint32_t tid = 0;
};

// Times are nanoseconds from the trace's start. A `body` is members of an event's object.
class TraceWriter {
 public:
  using Sink = std::function<void(std::string_view)>;
  // No other program's traces begin so.
  static constexpr std::string_view kOpening = R"({"displayTimeUnit":"ms","baseTimeNanoseconds":)";

  // Times count from `start_ns`, since epoch microseconds would lose precision as doubles.
  TraceWriter(Sink sink, int64_t start_ns);

  // Later tracks are this rank's. Viewers show them in the order made.
  void BeginRank(Rank rank, const std::string& name, const std::string& label);
  TraceTrack NewTrack(const std::string& name);
  uint64_t NewIds(uint64_t count);

  void Slice(TraceTrack track, Interval span, std::string_view category, std::string_view body);
  void Counter(std::string_view name, int64_t time, double value);
  // Each end is bound to the innermost slice at that time.
  void Arrow(std::string_view category, TraceTrack from, int64_t from_time, TraceTrack to,
             int64_t to_time);
  // Whole events, each after a comma.
  void AddEvents(std::string_view events);
  void Finish(std::string_view other_data);

 private:
  // The caller appends one whole event.
  std::string& NextEvent();
  void Metadata(std::string_view name, uint32_t tid, std::string_view argument);

  const Sink sink_;
  std::string text_;
  bool first_event_ = true;
  uint32_t pid_ = 0;
  // Above every process id, since a viewer takes a thread with its process's id for the main one.
  uint32_t last_tid_ = kRankLimit;
  uint64_t next_id_ = 1;
};

}  // namespace hangscope
