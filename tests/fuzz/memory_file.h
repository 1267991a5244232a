// A file with given contents that leaves nothing on disk.
#pragma once

#include <sys/mman.h>

#include <string>

#include "schemas/base/system.h"
#include "schemas/base/unique_fd.h"

namespace hangscope::fuzz {

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) { WriteAll(Descriptor(), bytes); }

  int Descriptor() const { return file_.Get(); }
  std::string Path() const { return "/proc/self/fd/" + std::to_string(Descriptor()); }

 private:
  UniqueFd file_{memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
};

}  // namespace hangscope::fuzz
