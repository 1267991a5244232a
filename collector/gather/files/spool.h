// Keeps bytes, compressed, in a temporary file that has no name and so cannot be left behind.
#pragma once

#include <string>
#include <string_view>

#include "schemas/base/unique_fd.h"

namespace hangscope {

// Throws std::runtime_error, which unlike Error is never taken for one rank's or one file's fault.
// Any number of threads may Get at once.
class Spool {
 public:
  struct Place {
    off_t offset = 0;
    size_t size = 0;
  };

  Spool();
  Place Put(std::string_view bytes);
  std::string Get(Place place) const;

 private:
  [[noreturn]] void Fail() const;

  const std::string folder_;
  UniqueFd file_;
  off_t size_ = 0;
};

}  // namespace hangscope
