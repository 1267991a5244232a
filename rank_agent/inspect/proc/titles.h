// What users call a process, going by its command line.
#pragma once

#include <string>
#include <vector>

namespace hangscope {

struct Title {
  std::string text;        // empty for a child of multiprocessing, which goes by its parent's
  bool chosen = false;     // by setproctitle, as Ray's workers and inference servers do
  bool machinery = false;  // of Ray or of multiprocessing, unless a Ray job comes to use it
};

Title TitleOf(const std::vector<std::string>& command, bool python);

}  // namespace hangscope
