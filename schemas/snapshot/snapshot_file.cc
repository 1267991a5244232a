#include "schemas/snapshot/snapshot_file.h"

#include "schemas/base/compression.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"
#include "schemas/snapshot/format1.h"

namespace hangscope {
namespace {

constexpr std::string_view kMagic = "hangscope snapshot ";
constexpr int kFormatVersion = 2;

}  // namespace

std::string WriteSnapshotFile(const Snapshot& snapshot) {
  return fmt::format("{}{}\n", kMagic, kFormatVersion) + Compress(Encode(snapshot));
}

bool IsSnapshotFile(std::string_view head) {
  return head.starts_with(kMagic);
}

Snapshot ReadSnapshotFile(std::string_view bytes) {
  const size_t end = bytes.find('\n');
  const auto version = IsSnapshotFile(bytes) && end != bytes.npos
                           ? ParseInteger(bytes.substr(kMagic.size(), end - kMagic.size()))
                           : std::nullopt;
  if (!version) throw Error("it is cut off or damaged");
  if (*version < 1 || *version > kFormatVersion)
    throw Error("it has format {}, and this release reads up to {}: use a newer hangscope",
                *version, kFormatVersion);
  try {
    const std::string content = Decompress(bytes.substr(end + 1), kMaxSnapshotBytes);
    return *version == 1 ? ReadFormat1(content) : Decode<Snapshot>(content);
  } catch (const Error& error) {
    throw Error("it is cut off or damaged ({})", error.what());
  }
}

}  // namespace hangscope
