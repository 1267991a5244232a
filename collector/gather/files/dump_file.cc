#include "collector/gather/files/dump_file.h"

#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/dumps/pickle.h"
#include "schemas/dumps/recorder_config.h"
#include "schemas/dumps/recorder_dump.h"
#include "schemas/snapshot/snapshot_file.h"

namespace hangscope {
namespace {

bool IsPickle(std::string_view bytes) {
  return bytes.starts_with('\x80');
}

bool IsLikeDump(std::string_view head, std::string_view key) {
  const bool opens_well = IsPickle(head) || head.substr(0, 64).find('{') != head.npos;
  const auto has = [&](std::string_view word) { return head.find(word) != head.npos; };
  return opens_well && (has("profiling_name") || (has(key) && !has("traceEvents")));
}

// Checkpoints, logs and traces are turned away by their first block, unread.
bool MayBeDump(std::string_view head) {
  return IsLikeDump(head, "pg_config") || IsLikeDump(head, "entries");
}

// And not JSON, as a trace is.
bool IsText(std::string_view head) {
  const std::string_view start = head.substr(0, 64);
  return head.find('\n') != head.npos && start.find('\0') == start.npos && !IsPickle(start) &&
         !Trim(start).starts_with("{");
}

}  // namespace

void DumpFileReader::Read(DumpFile& dump) {
  try {
    const std::string_view bytes = Load(dump);
    const Value root = IsPickle(bytes) ? ReadPickle(bytes, data_) : json_.Read(bytes, data_);
    RankCollectives records;
    AddRecorderDump(data_, root, {}, records);
    dump.least_world_size = LeastWorldSize(data_, root);
    dump.records = std::move(records);
  } catch (const Error& error) {
    dump.problem = error.what();
    if (IsText(buffer_))
      dump.looks =
          buffer_.find('\n') + 1 < buffer_.size() ? DumpFile::kLikeLog : DumpFile::kLikeText;
    if (IsLikeDump(buffer_, "pg_config")) dump.looks = DumpFile::kLikeDump;
    if (IsSnapshotFile(buffer_)) dump.looks = DumpFile::kLikeSnapshot;
  }
}

std::string_view DumpFileReader::Load(DumpFile& dump) {
  constexpr size_t kHeadBytes = 1 << 20;
  buffer_.clear();
  const ByteSource source = dump.file.Open();
  const bool whole = ReadInto(buffer_, source, kHeadBytes);
  if (buffer_.empty()) {
    dump.looks = DumpFile::kLikeText;  // A quiet rank's log still shows which run is the latest.
    throw Error("it is empty");
  }
  if (whole && IsPickle(buffer_)) return buffer_;  // If it is cut off, the reader says so.
  if (!MayBeDump(buffer_)) throw Error("it is cut off, or is not a flight recorder dump");
  if (!whole && !ReadInto(buffer_, source, kMaxDumpBytes))
    throw Error("it is over the limit of {} MiB", kMaxDumpBytes >> 20);
  return buffer_;
}

}  // namespace hangscope
