#include "schemas/base/system.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "schemas/base/text.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

std::optional<std::string> Setting(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> ReadFile(const std::string& path, size_t limit) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string content;
  char block[1 << 16];
  while (content.size() < limit) {
    const size_t wanted = std::min(sizeof(block), limit - content.size());
    const ssize_t size = TEMP_FAILURE_RETRY(read(file.Get(), block, wanted));
    if (size < 0) return std::nullopt;
    if (size == 0) break;
    content.append(block, size);
  }
  return content;
}

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (size < 0) return false;
    bytes.remove_prefix(size);
  }
  return true;
}

std::string HostName() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void Warn(std::string_view line) {
  WriteAll(STDERR_FILENO, "hangscope: " + Printable(line) + "\n");
}

}  // namespace hangscope
