// gzip, as a source of bytes and as a sink. The only user of zlib.
#pragma once

#include "collector/gather/files/byte_source.h"

namespace hangscope {

// The source throws Error if its bytes are cut off or damaged.
ByteSource Gunzipped(ByteSource source);

using ByteSink = std::function<void(std::string_view)>;
// No bytes end the stream.
ByteSink Gzipped(ByteSink sink);

}  // namespace hangscope
