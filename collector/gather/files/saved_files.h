// The files behind the paths that a user gives: in folders at any depth, and in archives.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "collector/gather/files/byte_source.h"
#include "collector/gather/files/spool.h"

namespace hangscope {

struct SavedFile {
  // Decompressed, and in UTF-8 if it is text. It must not outlive this. Throws Error.
  ByteSource Open() const;

  std::string path;     // in an archive, the archive's and then its own
  bool named = false;   // by the user, and not just found
  std::string problem;  // why it is not even to be opened
  // Where its content waits, if it came from an archive.
  std::shared_ptr<const Spool> spool;
  std::vector<Spool::Place> pieces;
};

struct SkippedFile {
  std::string path;
  std::string reason;
};

class SavedFiles {
 public:
  // Throws Error if a path does not exist, or is an archive that cannot be unpacked.
  explicit SavedFiles(const std::vector<std::string>& paths);

  // Those named, and all in the folders and archives named, each once.
  std::vector<SavedFile> Take() { return std::exchange(files_, {}); }
  // Those in the archives that lie in the folders. As these may be data sets, or hold what has been
  // unpacked beside them, ask only if something is missing.
  std::vector<SavedFile> TakeFromArchives();

  // Folders and archives that could hold more files.
  const std::vector<SkippedFile>& Unsearched() const { return unsearched_; }
  // All the paths given, and the archives found.
  const std::vector<std::string>& Sources() const { return sources_; }

 private:
  struct Entry {
    std::filesystem::path shown;
    std::filesystem::path real;
    std::filesystem::file_type type;
    bool named = false;
  };

  void Search(const Entry& folder, std::vector<Entry>& into);
  void AddFile(const Entry& entry, bool alone);
  void Unpack(const std::string& archive);
  void Add(SavedFile file);

  std::vector<SavedFile> files_;
  std::vector<std::string> archives_;
  std::vector<std::string> sources_;
  std::vector<SkippedFile> unsearched_;
  std::set<std::filesystem::path> roots_;
  std::shared_ptr<Spool> spool_;
};

// Calls `work` for 0 to count - 1 on a few threads. The first exception ends that, and is thrown.
void ForEachInParallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace hangscope
