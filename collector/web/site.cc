#include "collector/web/site.h"

namespace hangscope {

void Site::RequireJob() const {
  // A job that has only just started is worth a moment.
  const Situation now =
      board.Await([](const Situation& one) { return one.connected && one.pulse.world_size > 0; },
                  std::chrono::seconds(2));
  if (!now.connected) throw HttpError(kUnavailable, "{}", now.problem);
}

std::string Site::Ask(const HttpRequest& request, const std::vector<std::string>& parameters,
                      const Asker& ask) {
  const std::optional<RankSet> ranks = request.Ranks();
  RequireJob();
  std::string question = request.path + " " + request.Text("ranks");
  for (const std::string& name : parameters) question += "&" + request.Text(name);
  return answers.Get(question, [&] {
    LiveJob job(options.broker, ranks, options.timeout);
    return ask(job);
  });
}

std::shared_ptr<const ProfileRun> Site::StartProfile(const ProfileOrder& order) {
  RequireJob();
  return profiles.Start(order, options.broker, options.timeout);
}

std::vector<std::filesystem::path> Site::Incidents() {
  if (!options.launchers_job) return archive.Folders(std::nullopt);
  return archive.Folders(IncidentFilter{*options.launchers_job, options.page.since});
}

}  // namespace hangscope
