// Reads one file that may be a dump of PyTorch's flight recorder: a pickle or JSON, gzipped or not.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "schemas/collectives.h"
#include "schemas/dumps/json_dump.h"

namespace hangscope {

inline constexpr size_t kMaxDumpBytes = 256 << 20;

struct DumpFile {
  std::filesystem::path path;
  std::optional<RankCollectives> records;  // without its rank
  Rank least_world_size = 0;
  std::string problem;  // why there are no records
};

// Keeps its buffers from file to file. One for each thread.
class DumpFileReader {
 public:
  void Read(DumpFile& file);

 private:
  std::string_view Load(const std::filesystem::path& path);

  std::string buffer_;
  PlainData data_;
  JsonReader json_;
};

}  // namespace hangscope
