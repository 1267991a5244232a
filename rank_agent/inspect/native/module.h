// A program or library that some process has mapped. All processes that map one file share one
// Module, so its tables are built once a node. Any thread may use it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "rank_agent/inspect/native/frame_rules.h"
#include "rank_agent/inspect/native/symbol_index.h"
#include "rank_agent/inspect/proc/process_view.h"

namespace hangscope {

// Addresses here are the file's own, as `objdump` shows them.
class Module {
 public:
  // Null if that is no ELF file, or it cannot be read.
  static std::shared_ptr<Module> At(const ProcessView& process, const Mapping& mapping);
  Module() = default;
  ~Module();

  // What to add to the file's addresses to get those of the process that has this mapping.
  uint64_t Bias(const Mapping& mapping);
  std::optional<uint64_t> Exported(const std::string& name);
  // A variable, exported or not, by how its mangled name begins and ends.
  std::optional<uint64_t> Variable(const std::string& start, const std::string& end);
  // Null if the file does not say how to leave a frame there.
  std::shared_ptr<const FrameRules> RulesAt(uint64_t address);
  Symbol SymbolAt(uint64_t address, bool with_line);

 private:
  bool Open(const ProcessView& process, const Mapping& first, std::string_view head);

  std::mutex mutex_;
  std::string image_;  // a copy from the process's memory, where there is no file
  Elf* elf_ = nullptr;
  std::map<std::string, std::optional<uint64_t>> found_;
  std::optional<SymbolIndex> symbols_;
  std::unordered_map<uint64_t, Symbol> named_;
  std::optional<FrameRulesReader> rules_reader_;
  std::unordered_map<uint64_t, std::shared_ptr<const FrameRules>> rules_;
};

}  // namespace hangscope
