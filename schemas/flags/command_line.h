// What the programs' command lines share: exit statuses, --version and one-line usage errors.
// It takes CLI11's App as a template parameter, so that it does not include that heavy header.
#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <optional>

#include "schemas/base/text.h"

namespace CLI {
class ParseError;
class ValidationError;
}  // namespace CLI

namespace hangscope {

inline constexpr int kExitNothingWrong = 0;
inline constexpr int kExitProblemFound = 1;
inline constexpr int kExitCannotRun = 2;
inline constexpr int kExitSomeUnanswered = 3;
// The launcher's, after --on-hang terminate. It is what timeout(1) uses.
inline constexpr int kExitTerminated = 124;

inline constexpr int kMaxTimeoutSeconds = 1800;

// For an option's check. Unlike CLI::Range it turns away NaN, and says what is wanted.
inline auto Between(double least, double most) {
  return [=](const std::string& text) -> std::string {
    char* end = nullptr;
    const double number = std::strtod(text.c_str(), &end);
    return *end == '\0' && number >= least && number <= most
               ? ""
               : fmt::format("'{}' is not a number from {} to {}", text, least, most);
  };
}

// For an option's transform: takes 90, 90s, 1.5m, 2h or 250ms, and gives seconds.
template <typename Refusal = CLI::ValidationError>
auto SecondsBetween(double least, double most) {
  return [=](const std::string& text) {
    constexpr std::pair<std::string_view, double> kUnits[] = {
        {"", 1}, {"ms", 0.001}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
    char* end = nullptr;
    const double number = std::strtod(text.c_str(), &end);
    for (const auto& [unit, factor] : kUnits) {
      const double seconds = number * factor;
      if (end != text.c_str() && end == unit && seconds >= least && seconds <= most)
        return fmt::format("{}", seconds);
    }
    throw Refusal(fmt::format("'{}' is not a time from {} to {} seconds, such as 5s, 10m or 2h",
                              text, least, most));
  };
}

// Returns the exit status if the program should end here.
template <typename App, typename ParseError = CLI::ParseError>
std::optional<int> ParseCommandLine(App& app, int argc, char** argv,
                                    std::string_view after_version = "") {
  app.set_version_flag("--version",
                       fmt::format("{} {}{}", app.get_name(), Version(), after_version));
  try {
    app.parse(argc, argv);
  } catch (const ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    fmt::print(stderr, "{0}: {1}; see `{0} --help`\n", app.get_name(), Printable(error.what()));
    return kExitCannotRun;
  }
  return std::nullopt;
}

}  // namespace hangscope
