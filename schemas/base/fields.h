// Declares a struct's wire form without including msgpack; codec.cc does the encoding.
// Member names are the keys, so renaming a listed member changes the protocol and the snapshot.
#pragma once

#include <string>
#include <string_view>
#include <tuple>

// A msgpack map. Readers ignore unknown keys and leave missing ones at their defaults.
#define HANGSCOPE_MAP(...)                                      \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  HANGSCOPE_ROW(__VA_ARGS__)

// A msgpack array, for rows that come by the thousand. New members go at the end.
#define HANGSCOPE_ROW(...)        \
  auto Fields() {                 \
    return std::tie(__VA_ARGS__); \
  }                               \
  auto Fields() const {           \
    return std::tie(__VA_ARGS__); \
  }

namespace hangscope {

// msgpack's `bin`, where a plain std::string is its `str`.
struct Bytes {
  std::string value;
  bool operator==(const Bytes&) const = default;
};

}  // namespace hangscope
