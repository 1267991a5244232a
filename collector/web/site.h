// What the routes share. It lives as long as the process, and any thread may use it.
#pragma once

#include <filesystem>

#include "collector/watchdog/archive.h"
#include "collector/web/job_board.h"
#include "collector/web/profile_desk.h"
#include "collector/web/serve.h"
#include "collector/web/shared_answers.h"

namespace hangscope {

class Site {
 public:
  explicit Site(ServeOptions serve_options) : options(std::move(serve_options)) {}

  // Throws HttpError, saying why, unless our job's broker is heard.
  void RequireJob() const;
  // The page goes by the numbers of the whole job.
  enum Reach { kOneWorld, kEveryWorld, kByNumber };
  // What `ask` makes of the job, narrowed to the request's `world` and `ranks`. Requests
  // with the same path and the same values of `parameters` share it.
  using Asker = std::function<std::string(LiveJob&)>;
  std::string Ask(const HttpRequest& request, const std::vector<std::string>& parameters,
                  const Asker& ask, Reach reach = kOneWorld);
  std::shared_ptr<const ProfileRun> StartProfile(const ProfileOrder& order);
  // The newest first. Under a launcher, only those of its run.
  std::vector<std::filesystem::path> Incidents();

  const ServeOptions options;
  JobBoard board;
  SharedAnswers answers;
  ProfileDesk profiles;
  Archive archive{options.incidents, "", {}};
};

// By method and path, as in "GET /metrics".
using Routes = std::map<std::string, std::function<HttpResponse(Site&, const HttpRequest&)>>;

// The page and what it fetches; /api/v1 and /metrics; the routes of PyTorch's debug server.
Routes PageRoutes();
Routes ApiRoutes();
Routes TorchRoutes();

// Plain links to PyTorch's routes. They keep the request's token.
std::string PlainLinks(const HttpRequest& request);

}  // namespace hangscope
