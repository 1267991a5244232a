#include "collector/gather/files/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <memory>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

constexpr int kWindowWithGzipHeader = 16 + MAX_WBITS;

class Gunzip {
 public:
  explicit Gunzip(ByteSource source) : source_(std::move(source)) {
    if (inflateInit2(&stream_, kWindowWithGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  Gunzip(const Gunzip&) = delete;
  ~Gunzip() { inflateEnd(&stream_); }

  std::string_view Next() {
    stream_.next_out = reinterpret_cast<Bytef*>(piece_);
    stream_.avail_out = kPieceBytes;
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        const std::string_view input = source_();
        stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
        stream_.avail_in = input.size();
      }
      // Another gzip stream may follow, or padding.
      if (ended_ && (stream_.avail_in == 0 || *stream_.next_in != 0x1f)) break;
      if (ended_) inflateReset(&stream_);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      ended_ = status == Z_STREAM_END;
      // What comes before the cut goes out first, since a log's last lines say the most.
      if (status == Z_BUF_ERROR && stream_.avail_out < kPieceBytes) break;
      if (status == Z_BUF_ERROR) throw Error("it is cut off");
      if (status != Z_OK && !ended_) throw Error("it is damaged ({})", zError(status));
    }
    return {piece_, kPieceBytes - stream_.avail_out};
  }

 private:
  const ByteSource source_;
  z_stream stream_{};
  bool ended_ = false;
  char piece_[kPieceBytes];
};

}  // namespace

ByteSource Gunzipped(ByteSource source) {
  return [gzip = std::make_shared<Gunzip>(std::move(source))] { return gzip->Next(); };
}

ByteSink Gzipped(ByteSink sink) {
  const std::shared_ptr<z_stream> stream(new z_stream{}, [](z_stream* ended) {
    deflateEnd(ended);
    delete ended;
  });
  if (deflateInit2(stream.get(), 1, Z_DEFLATED, kWindowWithGzipHeader, 8, Z_DEFAULT_STRATEGY) !=
      Z_OK)
    throw std::bad_alloc();
  return [stream, sink = std::move(sink)](std::string_view bytes) {
    stream->next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream->avail_in = bytes.size();
    do {
      char piece[1 << 16];
      stream->next_out = reinterpret_cast<Bytef*>(piece);
      stream->avail_out = sizeof(piece);
      deflate(stream.get(), bytes.empty() ? Z_FINISH : Z_NO_FLUSH);
      sink({piece, sizeof(piece) - stream->avail_out});
    } while (stream->avail_out == 0);
  };
}

}  // namespace hangscope
