#include "rank_agent/inspect/proc/process_view.h"

#include <algorithm>

#include "rank_agent/inspect/proc/counters.h"
#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {

// "start-end perms offset device inode   path"
Mapping Mapping::Parse(std::string_view line) {
  const auto next = [&](char separator) {
    const std::string_view field = line.substr(0, line.find(separator));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
    return field;
  };
  const auto number = [&](char separator, int base) {
    return LeadingNumber(next(separator), base);
  };
  Mapping mapping{.start = number('-', 16), .end = number(' ', 16)};
  mapping.executable = next(' ').find('x') != std::string_view::npos;
  mapping.offset = number(' ', 16);
  next(' ');
  mapping.inode = number(' ', 10);
  constexpr std::string_view kDeleted = " (deleted)";
  mapping.deleted = line.ends_with(kDeleted);
  mapping.path = Trim(line.substr(0, line.size() - (mapping.deleted ? kDeleted.size() : 0)));
  return mapping;
}

const std::vector<Mapping>& ProcessView::Mappings() const {
  constexpr size_t kMaxListingBytes = 64 << 20;
  if (!mappings_.empty()) return mappings_;
  listing_ = ReadFile(ProcPath(pid, "maps"), kMaxListingBytes).value_or("");
  for (const std::string_view line : Split(listing_, '\n')) {
    if (!line.empty()) mappings_.push_back(Mapping::Parse(line));
  }
  return mappings_;
}

const Mapping* ProcessView::MappingAbove(uint64_t address) const {
  const auto found = std::ranges::upper_bound(Mappings(), address, {}, &Mapping::end);
  return found == mappings_.end() ? nullptr : &*found;
}

const Mapping* ProcessView::CodeAt(uint64_t address) const {
  const Mapping* mapping = MappingAbove(address);
  return mapping != nullptr && mapping->executable && mapping->start <= address ? mapping : nullptr;
}

}  // namespace hangscope
