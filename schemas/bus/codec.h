// msgpack encoding of messages and payloads. Decoding throws Error on anything malformed.
#pragma once

#include <string>
#include <string_view>

#include "schemas/bus/messages.h"

namespace hangscope {

std::string EncodeMessage(const Message& message);
Message DecodeMessage(std::string_view bytes);

// Defined for the payload types listed at the end of codec.cc. A decoded payload's indices are
// within their tables.
template <typename Payload>
std::string Encode(const Payload& payload);
template <typename Payload>
Payload Decode(std::string_view bytes);

}  // namespace hangscope
