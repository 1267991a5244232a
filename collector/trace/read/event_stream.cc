#include "collector/trace/read/event_stream.h"

#include <bit>
#include <cstdint>
#include <cstring>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

const char* SkipText(const char* at, const char* end) {
  for (++at; at < end; at += *at == '\\' ? 2 : 1) {
    if (*at == '"') return at + 1;
  }
  return nullptr;
}

// The next bracket or backslash. Backslashes follow the text, so the search needs no other bound.
// Quotes are only counted: to stop at each would cost a quarter of a merge's time.
const char* NextBracket(const char* at, bool& in_text) {
  static_assert(std::endian::native == std::endian::little);
  using Letters = unsigned char __attribute__((vector_size(8)));
  uint64_t quotes = 0;
  for (;; at += sizeof(Letters)) {
    Letters letters;
    std::memcpy(&letters, at, sizeof(letters));
    // These are [\] and {|}, with a byte of ones for each.
    const auto found = std::bit_cast<uint64_t>(((letters | 0x20) - '{') <= 2);
    quotes ^= std::bit_cast<uint64_t>(letters == '"') & (found - 1) & ~found;
    if (found == 0) continue;
    in_text ^= __builtin_parityll(quotes & 0x0101'0101'0101'0101) != 0;
    return at + std::countr_zero(found) / 8;
  }
}

const char* SkipBrackets(const char* at, const char* end) {
  bool in_text = false;
  for (size_t depth = 0; at < end; ++at) {
    at = NextBracket(at, in_text);
    if (*at == '\\') {
      ++at;
    } else if (!in_text && *at != '|') {
      *at == '{' || *at == '[' ? ++depth : --depth;
      if (depth == 0) return at + 1;
    }
  }
  return nullptr;
}

// Past the value that begins at `at`, or null if that is beyond `end`.
const char* SkipValue(const char* at, const char* end) {
  if (*at == '"') return SkipText(at, end);
  if (*at == '{' || *at == '[') return SkipBrackets(at, end);
  const size_t length = std::string_view(at, end - at).find_first_of(",}]");
  return length == std::string_view::npos ? nullptr : at + length;
}

constexpr char kSpaces[] = " \t\r\n";

bool Follows(std::string_view text, size_t at, char letter) {
  const size_t before = at == 0 ? text.npos : text.find_last_not_of(kSpaces, at - 1);
  return before != text.npos && text[before] == letter;
}

// Where quotes cannot be trusted, an event is an object after a comma whose first key is "ph", or
// is that of the broken event with which `text` begins.
size_t FindNextEvent(std::string_view text) {
  const auto first_key = [&](size_t brace) {
    const std::string_view rest =
        text.substr(std::min(text.find_first_not_of(kSpaces, brace + 1), text.size()), 32);
    return rest.substr(0, rest.find(':'));
  };
  for (size_t at = 0; (at = text.find('{', at + 1)) != text.npos;) {
    if (Follows(text, at, ',') && (first_key(at) == R"("ph")" || first_key(at) == first_key(0)))
      return at;
  }
  return text.npos;
}

size_t FindEndOfEvents(std::string_view text) {
  size_t at = text.find(']');
  while (at != text.npos && !Follows(text, at, '}')) at = text.find(']', at + 1);
  return at;
}

[[noreturn]] void NotATrace() {
  throw Error("it is not a Chrome trace in JSON, as torch.profiler's export_chrome_trace writes");
}

[[noreturn]] void CutOff() {
  throw Error("it is cut off");
}

}  // namespace

std::optional<std::string_view> EventStream::Next() {
  while (place_ != kEnd) {
    if (place_ == kStart) {
      ReadStart();
    } else if (place_ == kInObject) {
      ReadMember();
    } else if (const char next = Peek(); next == ']') {
      ++at_;
      place_ = bare_array_ ? kEnd : kInObject;
    } else if (next == 0) {
      // The format lets a writer that may be killed leave the array open.
      if (!bare_array_) CutOff();
      place_ = kEnd;
    } else {
      if (next != '{' && event_.empty()) NotATrace();
      return event_ = TakeEvent();
    }
  }
  if (Peek() != 0) throw Error("something follows its end, as when files are joined into one");
  return std::nullopt;
}

void EventStream::Reject() {
  size_t next = FindNextEvent(event_);
  // The last one may have swallowed the end of the list.
  if (next == event_.npos && Rest().find_first_of("{]") == event_.npos)
    next = FindEndOfEvents(event_);
  if (next == event_.npos) return;
  at_ -= event_.size() - next;
  CountWaste(event_.size() - next);
}

std::string EventStream::Member(const std::string& name) const {
  const auto found = members_.find('"' + name + '"');
  return found == members_.end() ? "null" : found->second;
}

void EventStream::ReadStart() {
  if (Peek() == 0 && at_ == size_) throw Error("it is empty");
  const char first = Peek();
  if (first != '{' && first != '[') NotATrace();
  ++at_;
  bare_array_ = first == '[';
  place_ = bare_array_ ? kInEvents : kInObject;
}

void EventStream::ReadMember() {
  constexpr size_t kMostMembers = 64;
  constexpr size_t kLargestKept = 4 << 20;
  const char next = Peek();
  if (next == '}' && has_events_) {
    ++at_;
    place_ = kEnd;
    return;
  }
  if (next == 0) CutOff();
  if (next != '"') NotATrace();
  const auto take = [&] {
    const auto value = TakeValue();
    if (!value) RefuseValue();
    return *value;
  };
  const std::string key(take());
  if (Peek() == 0) CutOff();
  if (buffer_[at_++] != ':') NotATrace();
  if (Peek() == 0) CutOff();
  if (key == R"("traceEvents")" && buffer_[at_] == '[') {
    ++at_;
    has_events_ = true;
    place_ = kInEvents;
  } else if (const auto value = take();
             value.size() <= kLargestKept && members_.size() < kMostMembers) {
    members_[key] = value;
  }
}

bool EventStream::Refill() {
  const std::string_view piece = source_();
  bytes_read_ += piece.size();
  buffer_.resize(size_);
  buffer_.erase(0, at_).append(piece);
  at_ = 0;
  size_ = buffer_.size();
  buffer_.append(kPadding, '\\');
  return !piece.empty();
}

char EventStream::Peek() {
  size_t skipped = 0;
  do {
    for (; at_ < size_; ++at_, ++skipped) {
      const char letter = buffer_[at_];
      if (letter == 0) NotATrace();
      if (letter != ' ' && letter != '\n' && letter != ',' && letter != '\r' && letter != '\t')
        return letter;
    }
    if (skipped > kMaxValueBytes) NotATrace();
  } while (Refill());
  return 0;
}

bool EventStream::Widen() {
  const size_t held = size_ - at_;
  if (held > kMaxValueBytes) return false;
  while (size_ - at_ <= std::min(2 * held, kMaxValueBytes) && Refill()) continue;
  return size_ - at_ > held;
}

std::optional<std::string_view> EventStream::TakeValue() {
  do {
    const char* begin = &buffer_[at_];
    if (const char* end = SkipValue(begin, &buffer_[size_])) {
      at_ += end - begin;
      return std::string_view(begin, end);
    }
  } while (Widen());
  return std::nullopt;
}

void EventStream::RefuseValue() const {
  if (size_ - at_ <= kMaxValueBytes) CutOff();
  throw Error("it has an event or a value of over {} MiB", kMaxValueBytes >> 20);
}

std::string_view EventStream::TakeEvent() {
  if (buffer_[at_] == '{') {
    if (const auto event = TakeValue()) return *event;
    CountWaste(size_ - at_);
  }
  size_t size = 0;
  while ((size = FindNextEvent(Rest())) == buffer_.npos && Widen()) continue;
  if (size == buffer_.npos && size_ - at_ <= kMaxValueBytes) size = FindEndOfEvents(Rest());
  if (size == buffer_.npos) RefuseValue();
  const std::string_view broken = Rest().substr(0, size);
  at_ += size;
  return broken;
}

// Or a text could make each event cost as much as the whole.
void EventStream::CountWaste(size_t bytes) {
  if ((wasted_bytes_ += bytes) > 16 * kMaxValueBytes + 8 * bytes_read_)
    throw Error("too many of its events have a stray quote or bracket");
}

}  // namespace hangscope
