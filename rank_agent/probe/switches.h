// What a variable that is a switch says. It is here because the probe, which may use nothing of
// ours from below, must read it just as the launcher does.
#pragma once

#include <strings.h>

#include <cstdlib>
#include <initializer_list>
#include <optional>

namespace hangscope::probe {

// Nothing for any other text.
inline std::optional<bool> ParseSwitch(const char* text) {
  for (const char* word : {"1", "true", "t", "yes", "y", "on"}) {
    if (strcasecmp(text, word) == 0) return true;
  }
  for (const char* word : {"", "0", "false", "f", "no", "n", "off"}) {
    if (strcasecmp(text, word) == 0) return false;
  }
  return std::nullopt;
}

// Whoever has set it to something unclear more likely wants us gone, and is told that we are.
inline constexpr char kUnclearDisable[] =
    "HANGSCOPE_DISABLE is neither 0 nor 1, so nothing watches this job: unset it to have it "
    "watched";

// Nothing if that is unclear.
inline std::optional<bool> Disabled() {
  const char* value = std::getenv("HANGSCOPE_DISABLE");
  return value == nullptr ? false : ParseSwitch(value);
}

}  // namespace hangscope::probe
