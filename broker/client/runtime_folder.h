// The private folder in which a user's running jobs keep small files on this host. A file counts
// only while its owner keeps it locked, so a killed owner leaves nothing that is believed.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "schemas/base/unique_fd.h"

namespace hangscope {

std::filesystem::path RuntimeFolderPath();
// Returns that path, once it is a folder that is safe to use. Throws Error.
std::filesystem::path MakeRuntimeFolder();

// Only its user can read it, and it goes with this object.
class RuntimeFile {
 public:
  enum Kind { kJob, kKey, kToken };

  // Throws Error.
  RuntimeFile(Kind kind, uint64_t number, std::string_view content);
  RuntimeFile(const RuntimeFile&) = delete;
  ~RuntimeFile();

  static std::filesystem::path PathOf(Kind kind, uint64_t number);
  // Nothing unless a process of this user holds it. Its holder must not call this, since closing
  // any descriptor of the file ends the lock.
  static std::optional<std::string> Read(const std::filesystem::path& path);
  // Removes it if it has a name of ours and no holder. The folder may hold the user's files too.
  static void RemoveIfStale(const std::filesystem::path& path);

 private:
  std::filesystem::path path_;
  UniqueFd lock_;
};

}  // namespace hangscope
