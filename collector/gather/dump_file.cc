#include "collector/gather/dump_file.h"

#include <zlib.h>

#include <memory>

#include "schemas/dumps/pickle.h"
#include "schemas/dumps/recorder_config.h"
#include "schemas/dumps/recorder_dump.h"
#include "schemas/error.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

bool IsPickle(std::string_view bytes) {
  return bytes.starts_with('\x80');
}

// Checkpoints, logs and traces are turned away by their first block, unread.
bool MayBeDump(std::string_view head) {
  const bool opens_well = IsPickle(head) || head.substr(0, 64).find('{') != head.npos;
  const auto has = [&](std::string_view key) { return head.find(key) != head.npos; };
  return opens_well && (has("pg_config") || has("profiling_name") || has("entries"));
}

}  // namespace

void DumpFileReader::Read(DumpFile& file) {
  try {
    const std::string_view bytes = Load(file.path);
    const Value dump = IsPickle(bytes) ? ReadPickle(bytes, data_) : json_.Read(bytes, data_);
    RankCollectives records;
    AddRecorderDump(data_, dump, {}, records);
    file.least_world_size = LeastWorldSize(data_, dump);
    file.records = std::move(records);
  } catch (const Error& error) {
    file.problem = error.what();
  }
}

// zlib passes a file that is not gzipped through as it is.
std::string_view DumpFileReader::Load(const std::filesystem::path& path) {
  constexpr size_t kHeadBytes = 1 << 20;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) throw Error("it cannot be opened ({})", ErrnoText());
  size_t size = 0;
  for (size_t wanted = kHeadBytes;; wanted *= 2) {
    if (buffer_.size() < wanted) buffer_.resize(wanted);
    const int got = gzread(file.get(), &buffer_[size], wanted - size);
    if (got < 0) throw Error("it is damaged or cannot be read");
    size += got;
    const std::string_view bytes(buffer_.data(), size);
    if (size == 0) throw Error("it is empty");
    if (size < wanted && IsPickle(bytes)) return bytes;  // If it is cut off, the reader says so.
    if (wanted == kHeadBytes && !MayBeDump(bytes))
      throw Error("it is cut off, or is not a flight recorder dump");
    if (size < wanted) return bytes;
    if (size >= kMaxDumpBytes) throw Error("it is over the limit of {} MiB", kMaxDumpBytes >> 20);
  }
}

}  // namespace hangscope
