#include "collector/watchdog/dated_names.h"

#include <ctime>

#include "schemas/base/error.h"

namespace hangscope {

namespace fs = std::filesystem;

std::string TimeStamp() {
  const time_t now = time(nullptr);
  tm local{};
  char stamp[32];
  return {stamp, strftime(stamp, sizeof(stamp), kStampFormat, localtime_r(&now, &local))};
}

fs::path MakeUnderFreeName(const std::string& stem, std::string_view suffix,
                           const std::function<void(const fs::path&)>& make) {
  std::error_code absent;
  for (int number = 1;; ++number) {
    fs::path path = stem + (number == 1 ? "" : fmt::format("-{}", number)) + std::string(suffix);
    if (fs::exists(fs::symlink_status(path, absent))) continue;
    try {
      make(path);
      return path;
    } catch (const Error&) {
      // The jobs of a sweep end in the same second.
      if (!fs::exists(path, absent)) throw;
    }
  }
}

}  // namespace hangscope
