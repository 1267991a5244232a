#include "collector/trace/read/trace_event.h"

#include <simdjson.h>

#include <algorithm>
#include <charconv>

#include "collector/trace/read/event_stream.h"
#include "schemas/base/text.h"
#include "schemas/dumps/plain_data.h"

namespace hangscope {

static_assert(EventStream::kPadding >= simdjson::SIMDJSON_PADDING);

namespace {

using simdjson::ondemand::json_type;

[[noreturn]] void Malformed() {
  throw simdjson::simdjson_error(simdjson::INCORRECT_TYPE);
}

// It follows JSON's grammar, in which a number may be of any size.
bool IsNumber(const char* at) {
  const auto digits = [&] {
    const char* first = at;
    while (*at >= '0' && *at <= '9') ++at;
    return at != first;
  };
  if (*at == '-') ++at;
  if (*at == '0') {
    ++at;
  } else if (!digits()) {
    return false;
  }
  if (*at == '.' && (++at, !digits())) return false;
  if (*at == 'e' || *at == 'E') {
    at += at[1] == '+' || at[1] == '-' ? 2 : 1;
    if (!digits()) return false;
  }
  return *at == ',' || *at == '}' || *at == ']' || *at == ' ' || *at == '\n' || *at == '\r' ||
         *at == '\t';
}

void CheckContainer(simdjson::ondemand::value container, bool escapes, int depth);

// simdjson checks only what it is asked for. Texts need a look only if some hold an escape.
void CheckValue(simdjson::ondemand::value value, bool escapes, int depth) {
  const json_type type = value.type();
  if (type == json_type::object || type == json_type::array)
    return CheckContainer(value, escapes, depth);
  bool valid = false;
  if (type == json_type::string) {
    valid = (escapes ? value.get_string().error() : value.get_raw_json_string().error()) ==
            simdjson::SUCCESS;
  } else if (type == json_type::number) {
    valid = IsNumber(value.raw_json_token().data());
  } else {
    const std::string_view word = Trim(value.raw_json_token());
    valid = word == "true" || word == "false" || word == "null";
  }
  if (!valid) Malformed();
}

[[gnu::flatten, gnu::noinline]] void CheckContainer(simdjson::ondemand::value container,
                                                    bool escapes, int depth) {
  constexpr int kMostDepth = 64;
  if (depth > kMostDepth) Malformed();
  if (container.type() == json_type::array) {
    for (simdjson::ondemand::value item : container.get_array())
      CheckValue(item, escapes, depth + 1);
    return;
  }
  for (simdjson::ondemand::field field : container.get_object()) {
    if (escapes && field.unescaped_key().error() != simdjson::SUCCESS) Malformed();
    CheckValue(field.value(), escapes, depth + 1);
  }
}

// The same for 6, 6.0 and "6".
void AppendIdentifier(std::string_view token, std::string& key) {
  const bool plain = token.empty() || (token[0] != '"' && !token.ends_with(".0"));
  const auto number = plain ? std::nullopt : ParseWholeNumber(token);
  number ? key += std::to_string(*number) : key += token;
}

}  // namespace

struct EventParser::State {
  simdjson::ondemand::parser parser;
  TraceEvent event;
};

EventParser::EventParser() : state_(std::make_unique<State>()) {}
EventParser::~EventParser() = default;

// Flattened, since a call that takes a field's address forces it from registers to memory.
[[gnu::flatten]] const TraceEvent* EventParser::Parse(std::string_view text, bool thoroughly) try {
  const bool escapes = text.find('\\') != text.npos;
  TraceEvent& event = state_->event = {text};
  simdjson::ondemand::document document =
      state_->parser.iterate(text.data(), text.size(), text.size() + EventStream::kPadding);
  for (simdjson::ondemand::field field : document.get_object()) {
    const char* key = field.key().raw();
    const auto is = [&](std::string_view quoted) {
      return std::memcmp(key, quoted.data(), quoted.size()) == 0;
    };
    const auto token = [&] {
      std::string_view raw = field.value().raw_json_token();
      while (raw.back() <= ' ' && raw.size() > 1) raw.remove_suffix(1);
      if (raw.front() == '{' || raw.front() == '[') Malformed();
      return raw;
    };
    const auto words = [&]() -> std::string_view {
      if (field.value().type() != json_type::string)
        return CheckValue(field.value(), escapes, 1), "";
      if (escapes) return field.value().get_string();
      const std::string_view quoted = token();
      return {simdjson::ondemand::raw_json_string(field.value().get_raw_json_string()).raw(),
              quoted.size() - 2};
    };
    if (escapes && field.unescaped_key().error() != simdjson::SUCCESS) Malformed();
    if (is("ph\"")) {
      event.phase = words();
    } else if (is("cat\"")) {
      event.category = words();
    } else if (is("name\"")) {
      event.name = words();
    } else {
      if (is("pid\"")) event.pid = token();
      if (is("tid\"")) event.tid = token();
      if (is("ts\"")) event.ts = token();
      if (is("dur\"")) event.dur = token();
      if (is("id\"") || is("bind_id\"")) event.id = token();
      if (thoroughly) CheckValue(field.value(), escapes, 1);
    }
  }
  return event.phase.empty() ? nullptr : &event;
} catch (const simdjson::simdjson_error&) {
  return nullptr;
}

bool IsUtf8(std::string_view text) {
  return simdjson::validate_utf8(text);
}

std::optional<int64_t> ParseWholeNumber(std::string_view token) {
  if (token.size() > 1 && token.front() == '"') token = token.substr(1, token.size() - 2);
  return Value::Text(token).AsWholeNumber();
}

const std::string& TrackKey(const TraceEvent& event, std::string& key) {
  key.clear();
  AppendIdentifier(event.pid, key);
  AppendIdentifier(event.tid, key += '\0');
  return event.category == "python_function" ? key += kPythonMark : key;
}

uint64_t NumberOfId(std::string_view token) {
  const auto number = ParseWholeNumber(token);
  return (number ? *number : std::hash<std::string_view>()(token)) % (uint64_t{1} << 36);
}

std::optional<int64_t> ParseNanoseconds(std::string_view microseconds) {
  // About the year 2096, which leaves room to add two.
  constexpr int64_t kLargest = 4'000'000'000'000'000;
  if (microseconds.starts_with('"')) microseconds = microseconds.substr(1, microseconds.size() - 2);
  const char* const end = microseconds.data() + microseconds.size();
  int64_t whole = 0;
  const bool negative = microseconds.starts_with('-');
  const char* const digits = microseconds.data() + (negative ? 1 : 0);
  const char* at = digits;
  // Faster than from_chars, which took a twentieth of a merge's time.
  for (; at != end && *at >= '0' && *at <= '9'; ++at) whole = 10 * whole + (*at - '0');
  if (at == digits || at - digits > 18 || whole > kLargest) return std::nullopt;
  int64_t fraction = 0;
  if (at != end && *at == '.') {
    for (int64_t unit = 100; ++at != end && *at >= '0' && *at <= '9'; unit /= 10)
      fraction += unit * (*at - '0');
  }
  if (at == end) return (negative ? -1 : 1) * (1000 * whole + fraction);
  double value = 0;
  const auto [stop, problem] = std::from_chars(microseconds.data(), end, value);
  if (problem != std::errc() || stop != end || std::abs(value) > kLargest) return std::nullopt;
  return static_cast<int64_t>(1000 * value);
}

int64_t LengthOf(const TraceEvent& event) {
  return std::clamp<int64_t>(ParseNanoseconds(event.dur).value_or(0), 0, INT64_MAX / 8);
}

}  // namespace hangscope
