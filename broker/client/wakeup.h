// A descriptor that any thread can make readable, to interrupt another thread's poll.
#pragma once

#include <sys/eventfd.h>

#include "schemas/base/unique_fd.h"

namespace hangscope {

class Wakeup {
 public:
  void Raise() const { eventfd_write(fd_.Get(), 1); }
  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd_.Get(), &count);
  }
  int Fd() const { return fd_.Get(); }

 private:
  UniqueFd fd_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace hangscope
