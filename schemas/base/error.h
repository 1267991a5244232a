// The one exception for expected failures. Its text reaches the user as it is, so it is one line
// that names the cause and, where there is one, the next step.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace hangscope {

class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

inline std::string ErrnoText(int code = errno) {
  return std::generic_category().message(code);
}

}  // namespace hangscope
