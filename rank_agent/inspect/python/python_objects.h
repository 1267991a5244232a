// Reads plain Python objects. Each call throws TornRead for what is not such an object.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "rank_agent/inspect/python/python_layout.h"

namespace hangscope {

class PythonObjects {
 public:
  using Members = std::map<std::string, uint64_t>;

  PythonObjects(const ProcessMemory& memory, const PythonRuntime& runtime,
                const PythonLayout& layout)
      : memory_(memory), runtime_(runtime), layout_(layout) {}

  // As UTF-8.
  std::string Text(uint64_t address) const;
  // Nothing for an int of more than 60 bits.
  std::optional<int64_t> Integer(uint64_t address) const;
  // The addresses of a tuple's or a list's first items.
  std::vector<uint64_t> Items(uint64_t sequence) const;
  // Empty for what is no object.
  const std::string& TypeName(uint64_t object) const;
  // The first that have a str for a key.
  Members Entries(uint64_t dict) const;
  // None, unless it is a SimpleNamespace, or of a class that is written in Python.
  Members Attributes(uint64_t object) const;
  uint64_t Attribute(uint64_t object, const std::string& name) const;
  // Of a str or a pathlib path.
  std::optional<std::string> TextOrPath(uint64_t object) const;
  // A number, a boolean, None, a short text or path, or the length of a longer one or a container.
  std::optional<std::string> PlainValue(uint64_t object) const;
  // Of a cell, a bound method or an RLock: the words that follow its header.
  uint64_t Field(uint64_t object, size_t index) const {
    return memory_.Word(object + layout_.object_header + 8 * index);
  }

 private:
  uint64_t TypeOf(uint64_t object) const { return memory_.Word(object + layout_.object_type); }
  uint64_t FlagsOf(uint64_t object) const;
  // `values` is 0 if they lie beside the keys.
  Members Entries(uint64_t keys, uint64_t values) const;
  uint64_t Slot(uint64_t object, const std::string& name) const;

  mutable std::map<uint64_t, std::string> type_names_;
  const ProcessMemory& memory_;
  const PythonRuntime& runtime_;
  const PythonLayout& layout_;
};

}  // namespace hangscope
