#include "schemas/dumps/plain_data.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {

std::optional<double> Value::AsReal() const {
  if (kind == Kind::kReal) return as.real;
  if (kind == Kind::kInteger) return static_cast<double>(as.number);
  if (kind != Kind::kText) return std::nullopt;
  const std::string_view text = Trim(AsText());
  if (text == "true" || text == "True") return 1;
  if (text == "false" || text == "False") return 0;
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> Value::AsWholeNumber() const {
  if (kind == Kind::kInteger) return as.number;
  if (kind == Kind::kNone) return std::nullopt;
  // A double would round a time in nanoseconds.
  if (const auto exact = kind == Kind::kText ? ParseInteger(AsText()) : std::nullopt) return exact;
  const auto number = AsReal();
  if (!number || std::trunc(*number) != *number || std::abs(*number) >= 0x1p63) return std::nullopt;
  return static_cast<int64_t>(*number);
}

void PlainData::Clear() {
  extents_.clear();
  used_ = 0;
}

void PlainData::RefuseSize() {
  throw Error("it holds more than {} values", kMaxValues);
}

void PlainData::Grow(size_t count) {
  RequireRoom(count);
  values_.resize(std::min(count + count / 4, kMaxValues));
}

Value PlainData::Find(Value dict, std::string_view key) const {
  if (dict.kind != Value::Kind::kDict) return {};
  const auto items = Items(dict);
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i].AsText() == key) return items[i + 1];
  }
  return {};
}

}  // namespace hangscope
