// Bytes of any length, a piece at a time. A source belongs to one thread.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace hangscope {

// Gives the next piece, which lasts until the next call, or an empty one at the end. May throw
// Error, whose text begins with "it" and so needs the file's name before it.
using ByteSource = std::function<std::string_view()>;

inline constexpr size_t kPieceBytes = 128 << 10;

ByteSource FromFile(const std::string& path);

// Appends pieces until `bytes` has at least that size. True if the source ended before.
bool ReadInto(std::string& bytes, const ByteSource& source, size_t size);

// The first piece, which `source` will still give.
std::string_view Peek(ByteSource& source);

// Drops a byte order mark, and converts the text that one declares to be UTF-16 or UTF-32.
ByteSource AsUtf8(ByteSource source);

}  // namespace hangscope
