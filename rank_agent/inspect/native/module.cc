#include "rank_agent/inspect/native/module.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <span>

#include "rank_agent/inspect/proc/process.h"

namespace hangscope {
namespace {

constexpr size_t kHeadBytes = 1024;
constexpr size_t kMaxModules = 1024;
constexpr size_t kMaxAddresses = 4096;
constexpr size_t kMaxImageBytes = 64 << 20;

bool SameFile(const Mapping& left, const Mapping& right) {
  return left.inode == right.inode && left.path == right.path;
}

// The head holds the layout and build id, so it tells the mapped file from one that has its name.
UniqueFd OpenMappedFile(pid_t pid, const Mapping& first, std::string_view head) {
  const std::string path(first.path);
  // The first works across mount namespaces, the second under chroot, and the rest once the file is
  // deleted: the last only for root.
  for (const std::string& name :
       {ProcPath(pid, "root") + path, path, ProcPath(pid, "exe"),
        ProcPath(pid, fmt::format("map_files/{:x}-{:x}", first.start, first.end))}) {
    struct stat status {};
    if (!path.starts_with('/') || stat(name.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
      continue;
    UniqueFd file(open(name.c_str(), O_RDONLY | O_CLOEXEC));
    std::string theirs(head.size(), '\0');
    if (pread(file.Get(), theirs.data(), theirs.size(), 0) > 0 && theirs == head) return file;
  }
  return {};
}

// The unwinding tables are mapped, but the section headers and with them the symbols are not.
std::string CopyImage(const ProcessView& process, const Mapping& first) {
  std::string image;
  for (const Mapping& part : std::span(&first, std::to_address(process.Mappings().end()))) {
    if (!SameFile(part, first)) break;
    const uint64_t end = part.offset + (part.end - part.start);
    if (end > kMaxImageBytes) return "";
    if (end <= image.size()) continue;
    try {
      const std::string bytes = process.memory.Read(part.start, part.end - part.start);
      image.resize(part.offset);
      image += bytes;
    } catch (const TornRead&) {
      // A gap between segments.
    }
  }
  if (image.size() < sizeof(Elf64_Ehdr)) return "";
  auto& header = *reinterpret_cast<Elf64_Ehdr*>(image.data());
  if (first.inode != 0) header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  return image;
}

}  // namespace

std::shared_ptr<Module> Module::At(const ProcessView& process, const Mapping& mapping) {
  const Mapping* first = &mapping;
  while (first != process.Mappings().data() && (first->offset != 0 || !SameFile(*first, mapping)))
    --first;
  if (mapping.path.empty() || !SameFile(*first, mapping)) return nullptr;
  std::string head;
  try {
    head = process.memory.Read(first->start, kHeadBytes);
  } catch (const TornRead&) {
  }
  if (!head.starts_with(ELFMAG)) return nullptr;

  static std::mutex mutex;
  static auto& modules = *new std::map<std::pair<uint64_t, std::string>, std::shared_ptr<Module>>;
  std::unique_lock lock(mutex);
  if (modules.size() >= kMaxModules) modules.clear();
  std::shared_ptr<Module>& entry = modules[{mapping.inode, head}];
  if (!entry) entry = std::make_shared<Module>();
  std::shared_ptr<Module> module = entry;
  lock.unlock();
  return module->Open(process, *first, head) ? module : nullptr;
}

bool Module::Open(const ProcessView& process, const Mapping& first, std::string_view head) {
  [[maybe_unused]] static const unsigned once = elf_version(EV_CURRENT);
  const std::lock_guard lock(mutex_);
  if (elf_ != nullptr) return true;
  if (const UniqueFd file = OpenMappedFile(process.pid, first, head)) {
    elf_ = elf_begin(file.Get(), ELF_C_READ_MMAP, nullptr);
    elf_cntl(elf_, ELF_C_FDREAD);
  } else if (!(image_ = CopyImage(process, first)).empty()) {
    elf_ = elf_memory(image_.data(), image_.size());
  }
  return elf_ != nullptr;
}

Module::~Module() {
  symbols_.reset();
  rules_reader_.reset();
  elf_end(elf_);
}

uint64_t Module::Bias(const Mapping& mapping) {
  const std::lock_guard lock(mutex_);
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_, i, &segment) != nullptr; ++i) {
    // Neighbouring segments can share a page of the file.
    if (segment.p_type == PT_LOAD && mapping.offset < segment.p_offset + segment.p_filesz &&
        (!mapping.executable || (segment.p_flags & PF_X) != 0))
      return mapping.start - mapping.offset - (segment.p_vaddr - segment.p_offset);
  }
  return mapping.start - mapping.offset;
}

std::optional<uint64_t> Module::Exported(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = found_.try_emplace(name);
  if (added) entry->second = FindExported(elf_, name);
  return entry->second;
}

std::optional<uint64_t> Module::Variable(const std::string& start, const std::string& end) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = found_.try_emplace(start + '*' + end);
  if (!added) return entry->second;
  entry->second = FindVariable(elf_, start, end);
  // The search touched tens of megabytes of the file, which would count as ours from now on.
  size_t size = 0;
  char* file = elf_rawfile(elf_, &size);
  // Only a mapping begins on a page's edge. A copy on the heap would be wiped.
  if (image_.empty()) madvise(file, size, MADV_DONTNEED);
  return entry->second;
}

std::shared_ptr<const FrameRules> Module::RulesAt(uint64_t address) {
  const std::lock_guard lock(mutex_);
  if (!rules_reader_) rules_reader_.emplace(elf_);
  if (rules_.size() >= kMaxAddresses) rules_.clear();
  const auto [entry, added] = rules_.try_emplace(address);
  if (added) entry->second = rules_reader_->At(address);
  return entry->second;
}

Symbol Module::SymbolAt(uint64_t address, bool with_line) {
  const std::lock_guard lock(mutex_);
  if (!symbols_) symbols_.emplace(elf_);
  if (named_.size() >= kMaxAddresses) named_.clear();
  const auto [entry, added] = named_.try_emplace(address);
  if (added) entry->second = symbols_->At(address, with_line);
  return entry->second;
}

}  // namespace hangscope
