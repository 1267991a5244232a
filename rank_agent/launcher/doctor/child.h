// A child process whose output the doctor reads. It ends when this does.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "schemas/base/clock.h"
#include "schemas/base/unique_fd.h"

namespace hangscope::doctor {

class Child {
 public:
  // `run` is called in the child, and returns its exit status. Throws Error.
  explicit Child(const std::function<int()>& run);
  explicit Child(const std::vector<std::string>& command);
  Child(const Child&) = delete;
  // Closes its input, and kills it if that does not end it.
  ~Child();

  pid_t Pid() const { return pid_; }
  // Its stdout and stderr so far.
  const std::string& Output() const { return output_; }
  std::string LastLine() const;
  void Tell(std::string_view text) const;
  // Returns whether it printed `text` before it ended or the time was up.
  bool Await(std::string_view text, Duration patience);
  // Its exit status, or nothing if it was killed or the time was up.
  std::optional<int> Finish(Duration patience);

 private:
  // Returns false once there is no more.
  bool Read(Instant deadline);

  UniqueFd line_;
  pid_t pid_ = 0;
  std::optional<int> wait_status_;
  std::string output_;
};

}  // namespace hangscope::doctor
