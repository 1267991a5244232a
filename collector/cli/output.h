// Where a result goes: stdout, or a file that appears whole, so that a command which fails or is
// interrupted leaves what was there before. A name ending in .gz is gzipped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "collector/gather/files/gzip.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

class Output {
 public:
  // An empty path or "-" is stdout. Throws Error, so make it before asking the job for anything.
  explicit Output(const std::string& path);
  Output(const Output&) = delete;
  ~Output();

  // Throws Error if it would replace one of them, under whatever name.
  void Spare(const std::vector<std::string>& inputs) const;
  // A failure is kept for Commit to throw.
  void Write(std::string_view bytes);
  void Commit();

 private:
  static void RemoveDraftsAndDie(int signal);
  [[noreturn]] void Fail(int cause) const;

  const std::string path_;
  std::string target_;
  std::string draft_;              // empty when writing in place
  const Output* outer_ = nullptr;  // whose draft was open when this one was begun
  UniqueFd file_;
  ByteSink sink_;
  int failure_ = 0;
};

// Files from two moments in one folder would be read as one, or replace each other. Throws Error.
void PrepareEmptyFolder(const std::string& folder, std::string_view option);

}  // namespace hangscope
