#include "broker/client/runtime_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostBytes = 4096;
constexpr std::string_view kPrefix = ".hangscope-";
constexpr std::string_view kSuffixes[] = {".job", ".key", ".token"};

// A process's lock, unlike flock's, is not shared with the children that the launcher forks.
flock WholeFileLock() {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET};
}

enum class Holder { kNotOurs, kGone, kAlive };

Holder HolderOf(const fs::path& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
  struct stat status {};
  flock lock = WholeFileLock();
  if (!file || fstat(file.Get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || fcntl(file.Get(), F_GETLK, &lock) != 0)
    return Holder::kNotOurs;
  return lock.l_type == F_UNLCK ? Holder::kGone : Holder::kAlive;
}

}  // namespace

// Not XDG_RUNTIME_DIR or TMPDIR: a batch job and a login shell disagree on those.
fs::path RuntimeFolderPath() {
  return Setting("HANGSCOPE_RUNTIME_DIR").value_or(fmt::format("/tmp/hangscope-{}", getuid()));
}

fs::path MakeRuntimeFolder() {
  fs::path path = RuntimeFolderPath();
  mkdir(path.c_str(), 0700);
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & S_IWOTH) != 0) {
    throw Error(
        "cannot keep the list of jobs in {}: set HANGSCOPE_RUNTIME_DIR to a folder that "
        "only you can write",
        Printable(path.string()));
  }
  return path;
}

RuntimeFile::RuntimeFile(Kind kind, uint64_t number, std::string_view content)
    : path_(PathOf(kind, number)) {
  std::string draft = MakeRuntimeFolder() / "XXXXXX";
  lock_ = UniqueFd(mkostemp(draft.data(), O_CLOEXEC));
  flock lock = WholeFileLock();
  if (!lock_ || fcntl(lock_.Get(), F_SETLK, &lock) != 0 || !WriteAll(lock_.Get(), content) ||
      rename(draft.c_str(), path_.c_str()) != 0) {
    const std::string cause = ErrnoText();
    if (lock_) unlink(draft.c_str());
    throw Error("cannot write in {} ({}): set HANGSCOPE_RUNTIME_DIR to another folder",
                path_.parent_path().string(), cause);
  }
}

RuntimeFile::~RuntimeFile() {
  unlink(path_.c_str());
}

fs::path RuntimeFile::PathOf(Kind kind, uint64_t number) {
  return RuntimeFolderPath() / fmt::format("{}{}{}", kPrefix, number, kSuffixes[kind]);
}

std::optional<std::string> RuntimeFile::Read(const fs::path& path) {
  return HolderOf(path) == Holder::kAlive ? ReadFile(path, kMostBytes) : std::nullopt;
}

void RuntimeFile::RemoveIfStale(const fs::path& path) {
  const std::string stem = path.stem();
  if (stem.starts_with(kPrefix) && ParseInteger(stem.substr(kPrefix.size())) &&
      std::ranges::count(kSuffixes, path.extension().string()) > 0 &&
      HolderOf(path) == Holder::kGone)
    unlink(path.c_str());
}

}  // namespace hangscope
