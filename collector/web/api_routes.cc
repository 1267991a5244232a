// /api/v1 and /metrics. Where a command has --json, its route gives the same.
#include <sys/stat.h>

#include "collector/report/collectives_report.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/json.h"
#include "collector/report/stacks_report.h"
#include "collector/report/status_report.h"
#include "collector/web/metrics.h"
#include "collector/web/site.h"
#include "schemas/base/system.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

HttpResponse JobSummary(Site& site, const HttpRequest&) {
  const Situation now = site.board.AwaitVerdict(false, 5s);
  Json ranks = Json::object();
  for (const auto& [state, its_ranks] : now.states) ranks[std::string(state)] = its_ranks.size();
  const Picture* picture = now.connected ? now.picture.get() : nullptr;
  return {kJsonType,
          Serialise({{"job", now.pulse.job},
                     {"connected", now.connected},
                     {"state", NameOf(now.State())},
                     {"verdict", picture ? Json(DiagnosisLine(picture->diagnosis)) : Json()},
                     {"verdict_age_seconds",
                      picture ? Json(Seconds(Clock::now() - picture->taken)) : Json()},
                     {"seconds_since_progress", Seconds(Clock::now() - now.last_progress)},
                     {"world_size", now.pulse.world_size},
                     {"ranks_by_state", ranks}})};
}

HttpResponse LatestDiagnosis(Site& site, const HttpRequest& request) {
  site.RequireJob();
  const Situation now = site.board.AwaitVerdict(request.Flag("fresh"), site.options.timeout + 30s);
  if (!now.connected) throw HttpError(kUnavailable, "{}", now.problem);
  if (!now.picture) throw HttpError(kUnavailable, "there is no verdict on any rank yet: try again");
  return {kJsonType, DiagnosisJson(now.picture->diagnosis)};
}

HttpResponse Status(Site& site, const HttpRequest& request) {
  return {kJsonType,
          site.Ask(request, {}, [](LiveJob& job) { return StatusJson(GatherStatus(job)); })};
}

HttpResponse Stacks(Site& site, const HttpRequest& request) {
  const StacksQuery query{.native = request.Flag("native"),
                          .all_threads = request.Flag("all_threads"),
                          .helpers = true};
  const auto ask = [&](LiveJob& job) {
    const auto [stacks, unanswered] = job.Stacks(query);
    return StacksJson(stacks, unanswered);
  };
  return {kJsonType, site.Ask(request, {"native", "all_threads"}, ask, Site::kEveryWorld)};
}

HttpResponse Collectives(Site& site, const HttpRequest& request) {
  const auto recent = static_cast<uint32_t>(request.Number("recent", 16, 1, 2000));
  const bool only_active = request.Flag("only_active");
  return {kJsonType, site.Ask(request, {"recent", "only_active"}, [&](LiveJob& job) {
            const auto [ranks, unanswered] = job.Collectives({only_active ? 1 : recent});
            std::vector<GroupTable> tables = Tabulate(ranks);
            KeepRecentRows(tables, only_active ? 0 : recent);
            return CollectivesJson(tables, unanswered, ranks);
          })};
}

// A large job's verdict is a megabyte of ranks, and every tab asks for the list.
Json IncidentJson(const std::filesystem::path& folder) {
  constexpr size_t kMostVerdictBytes = 64 << 20;
  constexpr size_t kMostRemembered = 200;
  static std::map<std::pair<std::string, time_t>, Json> remembered;
  static std::mutex mutex;
  const std::string path = folder / "verdict.json";
  struct stat status {};
  stat(path.c_str(), &status);
  const std::lock_guard lock(mutex);
  if (remembered.size() > kMostRemembered) remembered.clear();
  Json& incident = remembered[{path, status.st_mtime}];
  if (!incident.is_null()) return incident;
  Json verdict = Json::parse(ReadFile(path, kMostVerdictBytes).value_or(""), nullptr, false);
  const auto text = [&](const char* key, const char* fallback) {
    return verdict.is_object() && verdict[key].is_string() ? verdict[key] : Json(fallback);
  };
  return incident = {{"name", folder.filename().string()},
                     {"folder", folder.string()},
                     {"time", status.st_mtime},
                     {"state", text("state", "unknown")},
                     {"summary", text("summary", "Its verdict.json cannot be read.")}};
}

HttpResponse Incidents(Site& site, const HttpRequest&) {
  return {kJsonType, site.answers.Get("incidents", [&] {
            return Serialise({{"incidents", JsonArray(site.Incidents(), IncidentJson)}});
          })};
}

HttpResponse ProfileState(const ProfileRun* run, HttpStatus status) {
  if (run == nullptr) return {kJsonType, Serialise({{"state", "none"}})};
  Json json = {{"state", "recording"},
               {"id", run->id},
               {"progress", run->fraction.load()},
               {"ranks_received", run->received.load()}};
  try {
    if (run->Over()) {
      json["summary"] = Json::parse(ProfileJson(run->report.get()));
      json["summary"].erase("trace");
      json.update({{"state", "done"},
                   {"progress", 1},
                   {"conclusion", Split(ProfileText(run->report.get()), '\n').front()}});
    }
  } catch (const std::exception& error) {
    json.update({{"state", "failed"}, {"error", error.what()}});
  }
  return {kJsonType, Serialise(json), status};
}

std::shared_ptr<const ProfileRun> ChosenProfile(Site& site, const HttpRequest& request) {
  const auto id = static_cast<int64_t>(request.Number("id", 0, 0, 1e15));
  auto run = site.profiles.Find(id);
  if (!run && id != 0) throw HttpError(kNotFound, "that profile is no longer kept: take another");
  return run;
}

HttpResponse StartProfile(Site& site, const HttpRequest& request) {
  return ProfileState(site.StartProfile(ProfileOrder::Of(request, 5, false)).get(), kAccepted);
}

HttpResponse Profile(Site& site, const HttpRequest& request) {
  return ProfileState(ChosenProfile(site, request).get(), kOk);
}

HttpResponse Trace(Site& site, const HttpRequest& request) {
  const auto run = ChosenProfile(site, request);
  if (!run) throw HttpError(kNotFound, "no profile has been taken: POST /api/v1/profile");
  return TraceResponse(run, request.Ranks());
}

HttpResponse Metrics(Site& site, const HttpRequest&) {
  return {"text/plain; version=0.0.4; charset=utf-8",
          MetricsText(site.board.AwaitVerdict(false, 5s))};
}

}  // namespace

Routes ApiRoutes() {
  return {{"GET /api/v1/summary", JobSummary},
          {"GET /api/v1/diagnosis", LatestDiagnosis},
          {"GET /api/v1/status", Status},
          {"GET /api/v1/stacks", Stacks},
          {"GET /api/v1/collectives", Collectives},
          {"GET /api/v1/incidents", Incidents},
          {"POST /api/v1/profile", StartProfile},
          {"GET /api/v1/profile", Profile},
          {"GET /api/v1/trace", Trace},
          {"GET /metrics", Metrics}};
}

}  // namespace hangscope
