// The one place that knows compressed files (gzip, xz, bzip2, zstd) and archives (tar, zip). Both
// are told by their content, and read as a stream: no name in an archive ever reaches the disk.
#pragma once

#include "collector/gather/files/byte_source.h"

namespace hangscope {

// What is not compressed passes through as it is.
ByteSource Decompressed(ByteSource source);

bool IsArchive(const std::string& path);

// `content` is null for a link, and lasts until `visit` returns. An archive within the archive is
// unpacked too. Throws Error.
using MemberVisitor = std::function<void(const std::string& name, const ByteSource& content)>;
void ForEachMember(ByteSource archive, const MemberVisitor& visit);

bool IsNamedLikeArchive(std::string_view name);
// Without ".gz" or the like.
std::string_view UncompressedName(std::string_view name);

}  // namespace hangscope
