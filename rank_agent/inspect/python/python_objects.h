// Reads the few kinds of Python object that a stack refers to. Each call throws TornRead for what
// is not such an object.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rank_agent/inspect/python/python_layout.h"

namespace hangscope {

class PythonObjects {
 public:
  PythonObjects(const ProcessMemory& memory, const PythonRuntime& runtime,
                const PythonLayout& layout)
      : memory_(memory), runtime_(runtime), layout_(layout) {}

  // As UTF-8.
  std::string Text(uint64_t address) const;
  // Nothing for an int that is negative, or 2^30 or more.
  std::optional<uint32_t> SmallInteger(uint64_t address) const;
  // The addresses of a tuple's first items.
  std::vector<uint64_t> Items(uint64_t tuple) const;
  // For an instance of a plain class.
  uint64_t Attribute(uint64_t object, std::string_view name) const;

 private:
  struct Attributes {
    uint64_t keys;
    uint64_t values;  // 0 if they lie beside the keys
  };
  Attributes AttributesOf(uint64_t object) const;

  const ProcessMemory& memory_;
  const PythonRuntime& runtime_;
  const PythonLayout& layout_;
};

}  // namespace hangscope
