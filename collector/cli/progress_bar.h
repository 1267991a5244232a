// A progress bar on stderr, drawn only on a terminal and erased at the end.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <string_view>

namespace hangscope {

class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (on_terminal_) fputs("\r\x1b[K", stderr);
  }

  void Draw(double fraction, std::string_view label) const {
    constexpr int kWidth = 30;
    if (!on_terminal_) return;
    const std::string done(static_cast<size_t>(fraction * kWidth), '#');
    fmt::print(stderr, "\r[{:.<{}}] {:3.0f}% {}\x1b[K", done, kWidth, 100 * fraction, label);
  }

 private:
  const bool on_terminal_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace hangscope
