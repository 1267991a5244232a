// msgpack encoding of messages and payloads. Decoding throws Error on anything malformed.
#pragma once

#include <string>
#include <string_view>

#include "schemas/base/rank_runs.h"
#include "schemas/bus/messages.h"

namespace hangscope {

std::string EncodeMessage(const Message& message);
Message DecodeMessage(std::string_view bytes);

// Defined for the payload types listed at the end of codec.cc. A decoded payload's indices are
// within their tables.
template <typename Payload>
std::string Encode(const Payload& payload);
// Payloads that are decoded with one `expander` share their large sets.
template <typename Payload>
Payload Decode(std::string_view bytes, RunExpander& expander);
template <typename Payload>
Payload Decode(std::string_view bytes) {
  RunExpander expander;
  return Decode<Payload>(bytes, expander);
}

struct Snapshot;
// Throws Error for an index outside its table.
void Validate(const Snapshot& snapshot);

}  // namespace hangscope
