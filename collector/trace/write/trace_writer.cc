#include "collector/trace/write/trace_writer.h"

#include <fmt/compile.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

namespace hangscope {

std::string JsonString(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

void AppendMicroseconds(std::string& text, int64_t nanoseconds) {
  char digits[32];
  char* end = digits;
  if (nanoseconds < 0) *end++ = '-';
  nanoseconds = std::abs(nanoseconds);
  end = std::to_chars(end, end + 20, nanoseconds / 1000).ptr;
  if (nanoseconds % 1000 != 0) {
    std::to_chars(end, end + 4, 1000 + nanoseconds % 1000);
    *end = '.';
    end += 4;
  }
  text.append(digits, end);
}

TraceWriter::TraceWriter(Sink sink, int64_t start_ns)
    : sink_(std::move(sink)), text_(fmt::format(R"({}{},"traceEvents":[)", kOpening, start_ns)) {}

void TraceWriter::BeginRank(Rank rank, const std::string& name, const std::string& label) {
  pid_ = rank + 1;  // Viewers take 0 for the kernel's idle task.
  Metadata("process_name", last_tid_ + 1, "\"name\":" + JsonString(name));
  Metadata("process_sort_index", last_tid_ + 1, fmt::format("\"sort_index\":{}", rank));
  if (!label.empty()) Metadata("process_labels", last_tid_ + 1, "\"labels\":" + JsonString(label));
}

TraceTrack TraceWriter::NewTrack(const std::string& name) {
  Metadata("thread_name", ++last_tid_, "\"name\":" + JsonString(name));
  return {pid_, last_tid_};
}

uint64_t TraceWriter::NewIds(uint64_t count) {
  return std::exchange(next_id_, next_id_ + count);
}

void TraceWriter::Slice(TraceTrack track, Interval span, std::string_view category,
                        std::string_view body) {
  fmt::format_to(std::back_inserter(NextEvent()),
                 FMT_COMPILE(R"({{"ph":"X","cat":"{}","pid":{},"tid":{},"ts":)"), category,
                 track.pid, track.tid);
  AppendMicroseconds(text_, span.begin);
  AppendMicroseconds(text_ += R"(,"dur":)", span.Length());
  ((text_ += ',') += body) += '}';
}

void TraceWriter::Counter(std::string_view name, int64_t time, double value) {
  fmt::format_to(
      std::back_inserter(NextEvent()),
      FMT_COMPILE(R"({{"ph":"C","name":"{}","pid":{},"tid":{},"ts":{},"args":{{"used":{:.2f}}}}})"),
      name, pid_, last_tid_, time / 1000, value);
}

void TraceWriter::Arrow(std::string_view category, TraceTrack from, int64_t from_time,
                        TraceTrack to, int64_t to_time) {
  const uint64_t id = NewIds(1);
  const auto write = [&](std::string_view phase, TraceTrack track, int64_t time) {
    fmt::format_to(
        std::back_inserter(NextEvent()),
        FMT_COMPILE(R"({{"ph":{0},"cat":"{1}","name":"{1}","id":{2},"pid":{3},"tid":{4},"ts":)"),
        phase, category, id, track.pid, track.tid);
    AppendMicroseconds(text_, time);
    text_ += '}';
  };
  write(R"("s")", from, from_time);
  write(R"("f","bp":"e")", to, to_time);
}

void TraceWriter::AddEvents(std::string_view events) {
  if (!text_.empty()) sink_(std::exchange(text_, {}));
  if (!events.empty()) sink_(events);
}

std::string& TraceWriter::NextEvent() {
  constexpr size_t kPieceBytes = 256 << 10;
  if (text_.size() > kPieceBytes) {
    sink_(text_);
    text_.clear();
  }
  return text_ += std::exchange(first_event_, false) ? "\n" : ",\n";
}

void TraceWriter::Finish(std::string_view other_data) {
  sink_(text_ += fmt::format("\n],\"otherData\":{{{}}}}}\n", other_data));
}

void TraceWriter::Metadata(std::string_view name, uint32_t tid, std::string_view argument) {
  NextEvent() += fmt::format(R"({{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{{}}}}})", name,
                             pid_, tid, argument);
}

}  // namespace hangscope
