// The watchdog's flags, which the launcher takes and hands on to `hangscope watch`.
// CLI11's App is a template parameter, so that this does not include that heavy header.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schemas/flags/command_line.h"

namespace hangscope {

inline constexpr double kDefaultHangSeconds = 30;
// For --under-launcher-of, from a launcher that was given its broker and no name.
inline constexpr std::string_view kAnyJob = "*";
inline constexpr char kLocalsHelp[] = "Show the variables that differ where the ranks part";

struct WatchSettings {
  std::string output = "hangscope-out";
  std::optional<double> hang_after;
  double slow_limit = 1800;
  std::string on_incident;
  double on_incident_timeout = 60;
  std::string on_hang = "report";
  std::optional<double> every;
  bool locals = false;
  bool summary = false;
};

template <typename App, typename Refusal = CLI::ValidationError>
auto AddWatchFlags(App& app, WatchSettings& settings) {
  const auto seconds = [&](const char* name, auto& value, const char* help) {
    return app.add_option(name, value, help)
        ->type_name("TIME")
        ->transform(SecondsBetween<Refusal>(1, 1e7));
  };
  const auto is_action = [](const std::string& text) -> std::string {
    return text == "report" || text == "terminate" ? "" : "choose report or terminate";
  };
  const auto is_named = [](const std::string& text) -> std::string {
    return text.empty() ? "it is empty" : "";
  };
  return std::vector{
      app.add_option("-o,--output", settings.output, "Where incidents go (default: hangscope-out)")
          ->type_name("DIR")
          ->check(is_named),
      seconds(
          "--hang-after", settings.hang_after,
          "How long a wait must last to be a hang (default: 30, or twice the job's longest pause)"),
      seconds("--slow-limit", settings.slow_limit,
              "How long a working rank may hold up the job (default: 1800)"),
      app.add_option("--on-incident", settings.on_incident,
                     "A shell command, run with HANGSCOPE_INCIDENT and HANGSCOPE_VERDICT set")
          ->type_name("COMMAND")
          ->check(is_named),
      seconds("--on-incident-timeout", settings.on_incident_timeout,
              "When that is killed (default: 60)"),
      app.add_option("--on-hang", settings.on_hang,
                     "terminate ends the job on every node, with exit status 124")
          ->type_name("report|terminate")
          ->check(is_action),
      seconds("--every", settings.every, "Also save a snapshot this often, keeping the last 5"),
      app.add_flag("--locals", settings.locals, kLocalsHelp),
      app.add_flag("--summary", settings.summary, "When the job ends, say where its time went")};
}

}  // namespace hangscope
