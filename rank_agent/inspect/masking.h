// Masks what may be a secret in a job's source lines, variables and keys, which go on into reports
// and chats.
#pragma once

#include <string>
#include <vector>

#include "rank_agent/inspect/proc/process.h"

namespace hangscope {

class Masker {
 public:
  // It learns the values of the variables that have a secret's name.
  explicit Masker(const Environment& environment);
  explicit Masker(pid_t pid) : Masker(ReadEnvironment(pid)) {}

  // With `***` for those, and for each word that looks made up.
  std::string Text(std::string text) const;
  // The same within its strings, or for all of them if it speaks of secrets. Without its comment.
  std::string Code(std::string_view code) const;
  std::string Value(std::string_view name, const std::string& value) const;

 private:
  std::vector<std::string> secrets_;
};

}  // namespace hangscope
