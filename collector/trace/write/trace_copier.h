// The second reading of a torch.profiler trace: it copies the events into ours, with new times and
// ids.
#pragma once

#include <list>
#include <unordered_map>

#include "collector/trace/read/torch_trace.h"
#include "collector/trace/read/trace_event.h"
#include "collector/trace/write/trace_writer.h"

namespace hangscope {

class TraceCopier {
 public:
  // Makes its tracks in the writer's current rank. `zero_ns` is the time on its clock that becomes
  // 0; earlier events are left out. `name` is for errors.
  TraceCopier(std::string name, std::function<ByteSource()> open, const TraceSurvey& survey,
              int64_t zero_ns, TraceWriter& writer);

  // The next events, each after a comma; empty at the end. Throws Error.
  std::string NextPiece();
  // Where each has been drawn.
  const std::vector<std::pair<TraceTrack, Interval>>& Collectives() const { return collectives_; }

 private:
  void Copy(const TraceEvent& event, std::string& piece);

  const std::string name_;
  const std::function<ByteSource()> open_;
  const std::vector<size_t> rejected_;
  const int64_t shift_ns_;
  const uint64_t first_id_;
  std::optional<EventStream> stream_;
  size_t events_ = 0;
  EventParser parser_;
  std::string key_;
  std::unordered_map<std::string, TraceTrack> tracks_;
  std::map<std::string, uint64_t, std::less<>> categories_;
  std::vector<std::pair<TraceTrack, Interval>> collectives_;
};

// Reads them in parallel. Their pieces take turns, so the result is the same on any machine.
void CopyTogether(std::list<TraceCopier>& copiers, TraceWriter& writer);

}  // namespace hangscope
