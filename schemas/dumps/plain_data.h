// A tree of plain values, as read from a pickle. It lives in two flat arrays that are reused from
// one document to the next, since a folder of dumps holds tens of millions of values.
// Strings point into the bytes that were read.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace hangscope {

struct Value {
  enum class Kind : uint32_t { kNone, kInteger, kReal, kText, kList, kDict };

  static Value Integer(int64_t number) { return {Kind::kInteger, 0, {number}}; }
  static Value Real(double number) { return {Kind::kReal, 0, {.real = number}}; }
  static Value Text(std::string_view text) {
    return {Kind::kText, static_cast<uint32_t>(text.size()), {.text = text.data()}};
  }

  bool IsContainer() const { return kind == Kind::kList || kind == Kind::kDict; }
  // A number may be written as 6, 6.0 or "6". Anything else reads as the fallback, or as empty.
  int64_t AsInteger(int64_t fallback = 0) const {
    return kind == Kind::kInteger ? as.number : AsWholeNumber().value_or(fallback);
  }
  std::optional<int64_t> AsWholeNumber() const;
  std::optional<double> AsReal() const;
  std::string_view AsText() const {
    return kind == Kind::kText ? std::string_view(as.text, size) : std::string_view();
  }

  void Assign(const Value& other) {
    kind = other.kind;
    size = other.size;
    as = other.as;
  }

  Kind kind = Kind::kNone;
  uint32_t size = 0;
  union {
    int64_t number;  // also a container's index
    double real;
    const char* text;
  } as{};
};

class PlainData {
 public:
  // Over 100 times a full default recorder with call sites, and 512 MiB of memory.
  static constexpr size_t kMaxValues = 32 << 20;

  void Clear();
  // Both throw Error past kMaxValues.
  Value NewContainer(Value::Kind kind) {
    RequireRoom(extents_.size() + 1);
    extents_.emplace_back();
    return {kind, 0, {std::ssize(extents_) - 1}};
  }
  void Append(Value container, std::span<const Value> values) {
    Extent& extent = extents_[container.as.number];
    // Nearly every container is filled in one go.
    if (extent.size + values.size() > extent.capacity) Relocate(extent, values.size());
    Value* next = values_.data() + extent.begin + extent.size;
    // By member, since a value that was just written in parts is slow to read whole.
    for (const Value& value : values) (next++)->Assign(value);
    extent.size += values.size();
  }

  // A dict's keys and values alternate. Empty for what is not a container.
  std::span<const Value> Items(Value container) const {
    if (!container.IsContainer()) return {};
    const Extent& extent = extents_[container.as.number];
    return {values_.data() + extent.begin, extent.size};
  }
  Value Find(Value dict, std::string_view key) const;
  size_t ContainerCount() const { return extents_.size(); }

 private:
  struct Extent {
    uint32_t begin = 0;
    uint32_t size = 0;
    uint32_t capacity = 0;
  };

  static void RequireRoom(size_t count) {
    if (count > kMaxValues) RefuseSize();
  }
  [[noreturn]] static void RefuseSize();
  void Relocate(Extent& extent, size_t more) {
    const size_t capacity = extent.size == 0 ? more : 2 * (extent.size + more);
    if (used_ + capacity > values_.size()) Grow(used_ + capacity);
    if (extent.size > 0)
      std::copy_n(values_.data() + extent.begin, extent.size, values_.data() + used_);
    extent.begin = used_;
    extent.capacity = capacity;
    used_ += capacity;
  }
  void Grow(size_t count);

  std::vector<Extent> extents_;
  std::vector<Value> values_;
  size_t used_ = 0;
};

}  // namespace hangscope
