// Reads another process's memory without stopping or signalling it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "schemas/base/error.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

// The process changed or freed what was being read. Reading again usually works.
class TornRead : public Error {
 public:
  TornRead() : Error("its interpreter kept changing while it was read") {}
};

// A copy of one of the target's structures.
class MemoryBlock {
 public:
  explicit MemoryBlock(std::string bytes) : bytes_(std::move(bytes)) {}

  template <typename T = uint64_t>
  T At(size_t offset) const {
    T value;
    if (offset + sizeof(T) > bytes_.size()) throw TornRead();
    std::memcpy(&value, bytes_.data() + offset, sizeof(T));
    return value;
  }

  size_t size() const { return bytes_.size(); }
  MemoryBlock Part(size_t offset, size_t size) const {
    return MemoryBlock(bytes_.substr(offset, size));
  }

 private:
  std::string bytes_;
};

class ProcessMemory {
 public:
  // Throws Error if the process is gone or we may not read it.
  explicit ProcessMemory(pid_t pid);

  // These throw TornRead for a bad address, and Error once the process has exited or exec'd.
  std::string Read(uint64_t address, size_t size) const;
  MemoryBlock Block(uint64_t address, size_t size) const {
    return MemoryBlock(Read(address, size));
  }
  // Up to its NUL, or about PATH_MAX bytes.
  std::string CString(uint64_t address) const;
  template <typename T>
  T Object(uint64_t address) const {
    T object;
    Copy(address, sizeof(T), &object);
    return object;
  }
  uint64_t Word(uint64_t address) const { return Object<uint64_t>(address); }

 private:
  void Copy(uint64_t address, size_t size, void* into) const;

  UniqueFd memory_;
};

}  // namespace hangscope
