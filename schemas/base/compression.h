// zstd frames, as the parts of a reply travel.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hangscope {

std::string Compress(std::string_view bytes);

// The frame must declare its size. Throws Error if it is damaged or declares more than `limit`.
std::string Decompress(std::string_view frame, size_t limit);

}  // namespace hangscope
