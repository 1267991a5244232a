#include "collector/web/serve.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <mutex>
#include <thread>

#include "broker/client/key.h"
#include "broker/client/runtime_folder.h"
#include "collector/report/json.h"
#include "collector/report/page/page.h"
#include "collector/web/gate.h"
#include "collector/web/site.h"
#include "schemas/base/system.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// The ports just below our default and PyTorch's are tried first, so that a tunnel can be set up
// for them. Those above are brokers', and those near any other port may be the job's own.
UniqueFd ListenAtOrNear(Address address) {
  constexpr int kLowest = 25990;
  const bool usual = address.port == kDefaultPagePort || address.port == kDefaultPagePort + 1;
  const int tries = usual ? 1 + address.port - kLowest : 1;
  for (int i = 0; i < tries; ++i, --address.port) {
    if (UniqueFd listener = Listen(address)) return listener;
  }
  UniqueFd listener = Listen({address.host, 0});
  if (!listener) throw Error("no port is free for the page");
  return listener;
}

std::string ChooseToken() {
  constexpr size_t kShortest = 16;
  std::string token = Setting(kTokenVariable).value_or(NewKeyText().substr(0, 32));
  if (token.size() < kShortest)
    throw Error("{} is too short for the page: give it {} characters or more", kTokenVariable,
                kShortest);
  return token;
}

std::mutex token_mutex;
std::optional<RuntimeFile> token_file;

// Never in the log, which others read. Returns where its owner finds it, as the end of a sentence.
std::string KeepToken(const std::string& token, uint16_t port) {
  try {
    token_file.emplace(RuntimeFile::kToken, port, token);
    return fmt::format("it is in {} on {}", RuntimeFile::PathOf(RuntimeFile::kToken, port).string(),
                       HostName());
  } catch (const Error&) {
    return fmt::format("choose it with {}", kTokenVariable);
  }
}

// A job that ends at once has no page to speak of.
void AnnounceUnlessDismissed(const std::string& line) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  if (poll(&input, 1, 1000) <= 0) Warn(line);
}

HttpResponse Refuse(const HttpRequest& request, HttpStatus status, std::string_view why) {
  if (request.path.starts_with("/api/") || request.path.starts_with("/view/"))
    return {kJsonType, Serialise({{"error", why}}), status};
  return {kTextType, fmt::format("hangscope: {}\n", Printable(why)), status};
}

HttpResponse Respond(const Gate& gate, const Routes& routes, Site& site,
                     const HttpRequest& request) try {
  gate.Admit(request);
  const auto route = routes.find(request.method + " " + request.path);
  if (route != routes.end()) return route->second(site, request);
  if (routes.contains("GET " + request.path))
    throw HttpError(kWrongMethod, "this takes GET, not {}", request.method);
  throw HttpError(kNotFound, "there is no such page; / links to those that there are");
} catch (const HttpError& error) {
  return Refuse(request, error.status, error.what());
} catch (const std::exception& error) {
  return Refuse(request, kUnavailable, error.what());
}

}  // namespace

void ForgetPageToken() {
  const std::lock_guard lock(token_mutex);
  token_file.reset();
}

Audience& StartPage(const ServeOptions& options) {
  const std::string& http = options.page.http;
  if (http == kNoPage) throw Error("with --http off there is nothing to serve: give a port");
  const std::string token = ChooseToken();
  const Address wanted = Address::Parse(ParseInteger(http) ? "127.0.0.1:" + http : http);
  UniqueFd listener = ListenAtOrNear(wanted);
  const bool everywhere = wanted.host == "0.0.0.0" || wanted.host == "::";
  const Address place{everywhere ? HostName() : wanted.host, BoundPort(listener)};
  const std::string url = fmt::format("http://{}/", place.ToString());
  const std::string whereabouts = KeepToken(token, place.port);

  std::signal(SIGPIPE, SIG_IGN);
  RaiseDescriptorLimit();
  std::vector<std::string> names = options.page.allowed_hosts;
  names.insert(names.end(), {place.host, HostName(), std::string(Split(HostName(), '.').front())});
  const Gate gate(token, whereabouts, place.port, names);
  // Never destroyed, since its threads run until the process ends.
  static Site& site = *new Site(options);
  Routes routes = PageRoutes();
  routes.merge(ApiRoutes());
  routes.merge(TorchRoutes());

  const bool moved = wanted.port != 0 && wanted.port != place.port;
  const std::string line = fmt::format(
      "{}the page is at {}{}", moved ? fmt::format("port {} is in use, so ", wanted.port) : "", url,
      place.IsLoopback() ? "" : fmt::format(" (add ?token=TOKEN: {})", whereabouts));
  if (options.json) {
    WriteAll(STDOUT_FILENO,
             Serialise({{"url", url + "?token=" + PercentEncode(token)}, {"port", place.port}}));
  }
  if (!options.launchers_job) {
    Warn(line);
  } else if (!options.page.announced) {
    std::thread(AnnounceUnlessDismissed, line).detach();
  }
  std::thread([listener = std::move(listener), gate, routes = std::move(routes)]() mutable {
    try {
      RunHttpServer(std::move(listener), [&](const HttpRequest& request) {
        return Respond(gate, routes, site, request);
      });
    } catch (const std::exception& error) {
      Warn(error.what());
    }
  }).detach();
  return site.board;
}

}  // namespace hangscope
