// A rank's file in memory, mapped for reading.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <memory>

namespace hangscope {

// Null unless it holds a `Layout`, and can never shrink from under us.
template <typename Layout>
std::shared_ptr<const Layout> MapSealed(int file) {
  struct stat status {};
  const int seals = fcntl(file, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file, &status) != 0 ||
      static_cast<size_t>(status.st_size) < sizeof(Layout))
    return nullptr;
  void* memory = mmap(nullptr, sizeof(Layout), PROT_READ, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return nullptr;
  return {static_cast<const Layout*>(memory), [memory](auto) { munmap(memory, sizeof(Layout)); }};
}

}  // namespace hangscope
