// Finds the members of one Chrome trace event that a merge reads or replaces.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace hangscope {

struct TraceEvent {
  std::string_view text;
  // Pieces of `text`, with any quotes; empty if it has no such member.
  std::string_view pid, tid, ts, dur, id;
  // Unescaped.
  std::string_view phase, category, name;
};

class EventParser {
 public:
  EventParser();
  ~EventParser();

  // `text` comes from an EventStream. The result is valid until the next call; null if malformed.
  // Only with `thoroughly` is all of it certain to be JSON.
  const TraceEvent* Parse(std::string_view text, bool thoroughly);

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

bool IsUtf8(std::string_view text);
// A whole number as JSON's 6, 6.0 or "6".
std::optional<int64_t> ParseWholeNumber(std::string_view token);

// Python's calls get a track apart, since a range begins within one call and ends within another.
inline constexpr char kPythonMark = '\1';
// Its pid, a null and its tid, with that mark after a Python call's. Returns `key`.
const std::string& TrackKey(const TraceEvent& event, std::string& key);

// Each category of flows counts for itself, so an id becomes one of this many.
inline constexpr uint64_t kCategoriesOfIds = 4;
uint64_t NumberOfId(std::string_view token);

// From a number of microseconds, without passing it through a double.
std::optional<int64_t> ParseNanoseconds(std::string_view microseconds);
// In nanoseconds, and small enough to add to a time.
int64_t LengthOf(const TraceEvent& event);

}  // namespace hangscope
