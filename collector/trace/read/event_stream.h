// Cuts a Chrome trace of any size into its events, holding only a few at a time. It follows just
// strings and brackets; whoever takes an event parses it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "collector/gather/files/byte_source.h"

namespace hangscope {

class EventStream {
 public:
  static constexpr size_t kMaxValueBytes = 16 << 20;
  // This much may be read past an event's end.
  static constexpr size_t kPadding = 64;

  explicit EventStream(ByteSource source) : source_(std::move(source)) {}

  // Valid until the next call. It may be malformed. Throws Error for a text that is cut off or is
  // no trace.
  std::optional<std::string_view> Next();
  // For a malformed event, whose stray quote or bracket may have swallowed those after it. Next
  // then gives these.
  void Reject();
  // The JSON of a member beside traceEvents, once all events have been taken; or "null".
  std::string Member(const std::string& name) const;
  size_t BytesRead() const { return bytes_read_; }

 private:
  enum Place { kStart, kInObject, kInEvents, kEnd };

  void ReadStart();
  void ReadMember();
  bool Refill();
  // The next character that is no space or comma, or 0 at the end.
  char Peek();
  // Reads on until it holds twice as much. False at the end, or at the limit of a value's size.
  bool Widen();
  // Nothing if it has no end.
  std::optional<std::string_view> TakeValue();
  [[noreturn]] void RefuseValue() const;
  std::string_view TakeEvent();
  std::string_view Rest() const { return std::string_view(buffer_).substr(at_, size_ - at_); }
  void CountWaste(size_t bytes);

  const ByteSource source_;
  std::string buffer_;
  size_t at_ = 0;
  size_t size_ = 0;
  size_t bytes_read_ = 0;
  size_t wasted_bytes_ = 0;
  std::string_view event_;
  Place place_ = kStart;
  bool bare_array_ = false;
  bool has_events_ = false;
  std::map<std::string, std::string> members_;
};

}  // namespace hangscope
