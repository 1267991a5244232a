#include "schemas/base/compression.h"

#include <zstd.h>

#include <memory>

#include "schemas/base/error.h"

namespace hangscope {

std::string Compress(std::string_view bytes) {
  // On recorder dumps and traces, level 1 beats the default in both ratio and speed. For what fits
  // a packet or two, its tables would take longer to make than they save.
  const int level = bytes.size() < 4096 ? -1 : 1;
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  const size_t size = ZSTD_compressCCtx(context.get(), frame.data(), frame.size(), bytes.data(),
                                        bytes.size(), level);
  if (ZSTD_isError(size)) throw Error("cannot compress: {}", ZSTD_getErrorName(size));
  frame.resize(size);
  frame.shrink_to_fit();
  return frame;
}

std::string Decompress(std::string_view frame, size_t limit) {
  constexpr size_t kAlwaysAllowedBytes = 32 << 20;
  constexpr size_t kMostRatio = 10'000;
  const auto declared = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (declared == ZSTD_CONTENTSIZE_ERROR || declared == ZSTD_CONTENTSIZE_UNKNOWN) {
    throw Error("malformed message: not a zstd frame that declares its size");
  }
  if (declared > limit) throw Error("{} bytes are over the limit of {}", declared, limit);
  // Only a bomb or a lie packs so tightly.
  if (declared > kAlwaysAllowedBytes && declared / kMostRatio > frame.size())
    throw Error("{} bytes claim to hold {}, over {} times as many", frame.size(), declared,
                kMostRatio);
  // Making one takes longer than unpacking a small part.
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  std::string bytes(declared, '\0');
  const size_t size =
      ZSTD_decompressDCtx(context.get(), bytes.data(), bytes.size(), frame.data(), frame.size());
  if (ZSTD_isError(size)) throw Error("malformed message: {}", ZSTD_getErrorName(size));
  return bytes;
}

}  // namespace hangscope
