// Names for incidents, summaries and traces, which replace nothing that is there.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace hangscope {

inline constexpr char kStampFormat[] = "%Y%m%d-%H%M%S";

// Now, in local time.
std::string TimeStamp();

// Gives `make` a path that nothing has yet: `stem`, a number if need be, and `suffix`. If that
// throws Error because another process was quicker, it gets the next. Returns the one that it took.
std::filesystem::path MakeUnderFreeName(
    const std::string& stem, std::string_view suffix,
    const std::function<void(const std::filesystem::path&)>& make);

}  // namespace hangscope
