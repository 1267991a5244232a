#include "collector/web/site.h"
#include "collector/report/words/naming.h"

namespace hangscope {

void Site::RequireJob() const {
  // A job that has only just started is worth a moment.
  const Situation now =
      board.Await([](const Situation& one) { return one.connected && one.pulse.world_size > 0; },
                  std::chrono::seconds(2));
  if (!now.connected) throw HttpError(kUnavailable, "{}", now.problem);
}

std::string Site::Ask(const HttpRequest& request, const std::vector<std::string>& parameters,
                      const Asker& ask, Reach reach) {
  const std::optional<RankSet> ranks = request.Ranks();
  RequireJob();
  std::string question = request.path + " " + request.Text("ranks") + " " + request.Text("world");
  for (const std::string& name : parameters) question += "&" + request.Text(name);
  return answers.Get(question, [&] {
    Scope scope = reach == kByNumber ? kWholeJob : ScopeOf(request.Text("world"), ranks);
    scope.others &= reach != kOneWorld;
    LiveJob job(options.broker, ranks, options.timeout, scope);
    const Naming naming(job.Numbering());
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
