// The web page's flags, which the launcher takes and hands on to its watchdog.
// CLI11's App is a template parameter, so that this does not include that heavy header.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "schemas/base/text.h"
#include "schemas/flags/watch_settings.h"

namespace hangscope {

// A job may start PyTorch's debug server at any time, and that takes the port above.
inline constexpr uint16_t kDefaultPagePort = 25998;
inline constexpr std::string_view kNoPage = "off";
// Not a flag, since every user of a host can read a command line.
inline constexpr char kTokenVariable[] = "HANGSCOPE_HTTP_TOKEN";

struct PageSettings {
  std::string http = std::to_string(kDefaultPagePort);
  std::string perfetto = "https://ui.perfetto.dev/";
  std::vector<std::string> allowed_hosts;
  int64_t since = 0;       // when its launcher started, in seconds since the epoch
  bool announced = false;  // by the page that this one follows
};

// Empty if `text` will do for --http.
inline std::string WhyNoPagePlace(const std::string& text) {
  const int64_t port = ParseInteger(Split(text, ':').back()).value_or(-1);
  return text == kNoPage || (port >= 0 && port <= UINT16_MAX)
             ? ""
             : fmt::format("'{}' is not a port, HOST:PORT or off", text);
}

// Returns the option --http.
template <typename App>
auto* AddPageFlags(App& app, PageSettings& settings) {
  const auto is_web_address = [](const std::string& text) -> std::string {
    return text.starts_with("http://") || text.starts_with("https://")
               ? ""
               : fmt::format("'{}' does not begin with http:// or https://", text);
  };
  auto* http = app.add_option("--http", settings.http,
                              "Where the web page listens (default: 25998, on loopback)")
                   ->type_name("[HOST:]PORT")
                   ->check(WhyNoPagePlace);
  app.add_option("--allow-host", settings.allowed_hosts,
                 "A further name under which the page is reached, such as a proxy's")
      ->type_name("NAME")
      ->allow_extra_args(false);
  app.add_option("--perfetto", settings.perfetto,
                 "Where the page opens traces (default: https://ui.perfetto.dev/)")
      ->type_name("URL")
      ->check(is_web_address);
  return http;
}

// None if there is to be no page.
inline std::vector<std::string> PageFlags(const PageSettings& page) {
  if (page.http == kNoPage) return {};
  std::vector<std::string> flags = {"--http=" + page.http, "--perfetto=" + page.perfetto};
  for (const std::string& name : page.allowed_hosts) flags.push_back("--allow-host=" + name);
  return flags;
}

}  // namespace hangscope
