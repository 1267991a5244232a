// The page itself, what it fetches under /view, and reports.
#include "collector/gather/files/saved_snapshot.h"
#include "collector/gather/live/observer.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/page/html_report.h"
#include "collector/report/page/page.h"
#include "collector/report/views/views.h"
#include "collector/web/site.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

HttpResponse Index(Site& site, const HttpRequest& request) {
  const Situation now = site.board.Ask();
  const std::string verdict = now.picture ? DiagnosisLine(now.picture->diagnosis) : now.problem;
  const std::string body = fmt::format("<noscript><p>{}</p></noscript>\n<footer>{}</footer>",
                                       EscapeHtml(verdict), PlainLinks(request));
  return {kHtmlType, PageHtml({"hangscope", body, "main.js",
                               Serialise({{"perfetto", site.options.page.perfetto}})})};
}

// What every tab fetches each second. It asks the job nothing.
HttpResponse Live(Site& site, const HttpRequest& request) {
  const auto since_ms = static_cast<int64_t>(request.Number("since", 0, 0, 1e15));
  const Situation now = request.Flag("fresh")
                            ? site.board.AwaitVerdict(true, site.options.timeout + 10s)
                            : site.board.Ask();
  const auto sample_view = [](const ProgressSample& one) {
    return Json::array({one.time_ms, one.state, one.running, one.waiting, one.ranks});
  };
  return {kJsonType,
          Serialise({{"connected", now.connected},
                     {"problem", now.problem},
                     {"job", Printable(now.pulse.job)},
                     {"world_size", now.pulse.world_size},
                     {"worlds", WorldsView(now.pulse.worlds)},
                     {"states", StatesView(now.states)},
                     {"roster_id", now.roster_id},
                     {"picture_id", now.picture ? now.picture->id : 0},
                     {"steps_id", now.steps ? now.steps->id : 0},
                     {"picture_age", now.picture ? Seconds(Clock::now() - now.picture->taken) : 0},
                     {"progress_age", Seconds(Clock::now() - now.last_progress)},
                     {"time_ms", WallNs() / 1'000'000},
                     {"samples", JsonArray(site.board.SamplesAfter(since_ms), sample_view)}})};
}

std::string OneRank(LiveJob& job, bool native) {
  const auto [stacks, unanswered] =
      job.Stacks({.native = native, .all_threads = true, .helpers = true});
  auto [records, without_records] = job.Collectives({.recent = 16});
  const RankDirectory directory = job.Directory();
  Json view = RankView(directory.empty() ? nullptr : &directory.begin()->second, stacks,
                       records.empty() ? nullptr : records.data(), unanswered);
  view["without_records"] = UnansweredView(without_records);
  return Serialise(view);
}

// Judged again from its snapshot, so that no file from a shared folder is served as our page.
HttpResponse Incident(Site& site, const HttpRequest& request) {
  for (const std::filesystem::path& folder : site.Incidents()) {
    if (folder.filename() != request.Text("name")) continue;
    return {kHtmlType, site.answers.Get(folder, [&] {
              const Snapshot snapshot = LoadSnapshot({folder}).value();
              return HtmlReport(snapshot, Diagnose(snapshot));
            })};
  }
  throw HttpError(kNotFound, "there is no such incident");
}

HttpResponse ReportPage(Site& site, const HttpRequest& request) {
  if (request.Ranks())
    throw HttpError(kBadRequest, "a report takes no ranks: any could be the cause");
  const auto diagnose = [&](LiveJob& job) {
    Monitor monitor({.hang_after = site.options.hang_after_seconds.value_or(kDefaultHangSeconds),
                     .patience = 4});
    Observer observer(job, monitor, {.lasting = true});
    observer.LookUntilSettled();
    return HtmlReport(observer.Seen(), InWords(observer.Seen(), observer.LastVerdict()));
  };
  return {kHtmlType, site.Ask(request, {}, diagnose, Site::kByNumber), kOk, "report.html"};
}

}  // namespace

Routes PageRoutes(Site& site) {
  const auto picture = [&](const HttpRequest&) -> HttpResponse {
    const Situation now = site.board.Now();
    return {kJsonType, now.picture ? now.picture->view : "null"};
  };
  const auto steps = [&](const HttpRequest&) -> HttpResponse {
    const Situation now = site.board.Now();
    return {kJsonType, now.steps ? now.steps->view : "null"};
  };
  const auto hosts = [&](const HttpRequest& request) -> HttpResponse {
    return {kJsonType, site.Ask(
                           request, {"roster_id"},
                           [](LiveJob& job) { return Serialise(HostsView(job.Directory())); },
                           Site::kByNumber)};
  };
  const auto stacks = [&](const HttpRequest& request) -> HttpResponse {
    const StacksQuery query{.native = request.Flag("native"),
                            .all_threads = request.Flag("all_threads"),
                            .helpers = request.Flag("all_threads")};
    return {kJsonType, site.Ask(
                           request, {"native", "all_threads"},
                           [&](LiveJob& job) {
                             const auto [answers, unanswered] = job.Stacks(query);
                             return Serialise(StacksView(answers, unanswered));
                           },
                           Site::kByNumber)};
  };
  const auto rank = [&](const HttpRequest& request) -> HttpResponse {
    if (request.Ranks().value_or(RankSet()).size() != 1)
      throw HttpError(kBadRequest, "ranks: name one");
    return {kJsonType, site.Ask(
                           request, {"native"},
                           [&](LiveJob& job) { return OneRank(job, request.Flag("native")); },
                           Site::kByNumber)};
  };
  return {{"GET /", std::bind_front(Index, std::ref(site))},
          {"GET /view/live", std::bind_front(Live, std::ref(site))},
          {"GET /view/picture", picture},
          {"GET /view/steps", steps},
          {"GET /view/hosts", hosts},
          {"GET /view/stacks", stacks},
          {"GET /view/rank", rank},
          {"GET /incident", std::bind_front(Incident, std::ref(site))},
          {"GET /report.html", std::bind_front(ReportPage, std::ref(site))}};
}

}  // namespace hangscope
