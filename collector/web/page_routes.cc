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

HttpResponse LatestPicture(Site& site, const HttpRequest&) {
  const Situation now = site.board.Now();
  return {kJsonType, now.picture ? now.picture->view : "null"};
}

HttpResponse Steps(Site& site, const HttpRequest&) {
  const Situation now = site.board.Now();
  return {kJsonType, now.steps ? now.steps->view : "null"};
}

HttpResponse Hosts(Site& site, const HttpRequest& request) {
  const auto ask = [](LiveJob& job) { return Serialise(HostsView(job.Directory())); };
  return {kJsonType, site.Ask(request, {"roster_id"}, ask, Site::kByNumber)};
}

HttpResponse StacksPart(Site& site, const HttpRequest& request) {
  const StacksQuery query{.native = request.Flag("native"),
                          .all_threads = request.Flag("all_threads"),
                          .helpers = request.Flag("all_threads")};
  const auto ask = [&](LiveJob& job) {
    const auto [stacks, unanswered] = job.Stacks(query);
    return Serialise(StacksView(stacks, unanswered));
  };
  return {kJsonType, site.Ask(request, {"native", "all_threads"}, ask, Site::kByNumber)};
}

HttpResponse OneRank(Site& site, const HttpRequest& request) {
  if (request.Ranks().value_or(RankSet()).size() != 1)
    throw HttpError(kBadRequest, "ranks: name one");
  const auto ask = [&](LiveJob& job) {
    const auto [stacks, unanswered] =
        job.Stacks({.native = request.Flag("native"), .all_threads = true, .helpers = true});
    const auto [records, without_records] = job.Collectives({.recent = 16});
    const RankDirectory directory = job.Directory();
    Json view = RankView(directory.empty() ? nullptr : &directory.begin()->second, stacks,
                         records.empty() ? nullptr : records.data(), unanswered);
    view["without_records"] = UnansweredView(without_records);
    return Serialise(view);
  };
  return {kJsonType, site.Ask(request, {"native"}, ask, Site::kByNumber)};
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

Routes PageRoutes() {
  return {{"GET /", Index},
          {"GET /view/live", Live},
          {"GET /view/picture", LatestPicture},
          {"GET /view/steps", Steps},
          {"GET /view/hosts", Hosts},
          {"GET /view/stacks", StacksPart},
          {"GET /view/rank", OneRank},
          {"GET /incident", Incident},
          {"GET /report.html", ReportPage}};
}

}  // namespace hangscope
