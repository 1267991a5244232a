// Reads one file that may be a dump of PyTorch's flight recorder: a pickle or JSON.
#pragma once

#include <optional>
#include <string>

#include "collector/gather/files/saved_files.h"
#include "schemas/dumps/json_dump.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

inline constexpr size_t kMaxDumpBytes = 256 << 20;

struct DumpFile {
  enum Looks { kOther, kLikeText, kLikeLog, kLikeDump, kLikeSnapshot };

  SavedFile file;
  std::optional<RankCollectives> records;  // without its rank
  Rank least_world_size = 0;
  // If there are no records: why, and what its beginning looks like.
  std::string problem;
  Looks looks = kOther;
  Rank rank = 0;
};

// Keeps its buffers from file to file. One for each thread.
class DumpFileReader {
 public:
  void Read(DumpFile& dump);

 private:
  std::string_view Load(DumpFile& dump);

  std::string buffer_;
  PlainData data_;
  JsonReader json_;
};

}  // namespace hangscope
