#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/error.h"

namespace hangscope {

// A file of ours, by its path from this program's folder. Throws Error if it is missing.
inline std::string InstalledFile(const std::filesystem::path& from_bin) {
  const std::filesystem::path program = ExecutablePath(getpid());
  const std::filesystem::path path = (program.parent_path() / from_bin).lexically_normal();
  if (!exists(path)) throw Error("{} is missing: build or install hangscope again", path.string());
  return path;
}

}  // namespace hangscope
