// The routes of PyTorch's debug server. Like those, each is HTML with its content in the response.
#include "collector/report/collectives_report.h"
#include "collector/report/handler_report.h"
#include "collector/report/json.h"
#include "collector/report/page/page.h"
#include "collector/report/text/stack_tree.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/phrases.h"
#include "collector/web/recorder_json.h"
#include "collector/web/site.h"

namespace hangscope {
namespace {

// Pages with a part for each rank show this many, and ?ranks= chooses which.
constexpr size_t kMostRanksListed = 64;

std::string Pre(std::string_view text) {
  // Quotes are left alone, so that a script finds JSON as it is.
  std::vector<std::string> pieces;
  for (const std::string_view piece : Split(text, '"')) pieces.push_back(EscapeHtml(piece));
  return text.empty() ? "" : "<pre>" + Join(pieces, "\"") + "</pre>\n";
}

std::string Section(std::string_view heading, std::string_view text) {
  return fmt::format("<h2>{}</h2>\n{}", EscapeHtml(heading), Pre(text));
}

std::string RankHeading(Rank rank, const RankDirectory& directory) {
  return fmt::format("Rank {}{}", rank,
                     directory.contains(rank) ? ": " + Printable(directory.at(rank).host) : "");
}

HttpResponse Plain(const HttpRequest& request, const std::string& title, const std::string& content,
                   const std::string& data = "") {
  const std::string body =
      fmt::format("<div class=\"plain\">\n{}<main>\n<h1>{}</h1>\n{}</main></div>",
                  PlainLinks(request), EscapeHtml(title), content);
  return {kHtmlType,
          PageHtml({title + " - hangscope", body, data.empty() ? "" : "plain.js", data})};
}

// The first few ranks that were asked for, and a note if there are more.
std::pair<RankSet, std::string> RanksListed(Site& site, const HttpRequest& request) {
  const Worlds worlds = site.board.Now().pulse.worlds;
  const RankSet world = worlds.empty() ? RankSet() : worlds.front().Numbers();
  std::vector<Rank> ranks = (request.Ranks().value_or(world) & world).ToVector();
  const size_t count = ranks.size();
  ranks.resize(std::min(count, kMostRanksListed));
  return {RankSet::Of(ranks), count == ranks.size()
                                  ? ""
                                  : fmt::format("<p>This lists {} of {} ranks; choose others with "
                                                "<code>?ranks=64-127</code>.</p>\n",
                                                ranks.size(), count)};
}

HttpResponse StacksPage(const std::string& title, Site& site, const HttpRequest& request) {
  const StacksQuery query{.native = request.Flag("native"), .all_threads = true, .helpers = true};
  return Plain(request, title, site.Ask(request, {"native"}, [&](LiveJob& job) {
    const auto [stacks, unanswered] = job.Stacks(query);
    return Pre(StackTree(stacks, job.Directory(), true) + UnansweredText(unanswered));
  }));
}

Gathered<std::vector<RankCollectives>> Records(LiveJob& job, bool nccl, uint32_t recent,
                                               const std::optional<RankSet>& only = {}) {
  auto records = job.Collectives({recent}, only);
  for (RankCollectives& rank : records.answers) KeepBackend(rank, nccl);
  std::ranges::sort(records.answers, {}, &RankCollectives::rank);
  return records;
}

// Each listed rank has a part, with an empty dump if it gave none.
std::string DumpsOf(LiveJob& job, const RankSet& listed,
                    const std::vector<RankCollectives>& records,
                    std::string (*render)(const RankCollectives&)) {
  const RankDirectory directory = job.Directory(listed);
  std::string html = listed.empty() ? Pre(render({})) : "";
  for (const Rank rank : listed.ToVector()) {
    const auto own = std::ranges::find(records, rank, &RankCollectives::rank);
    html += Section(RankHeading(rank, directory), own == records.end() ? render({}) : render(*own));
  }
  return html;
}

std::string Memberships(const std::vector<GroupTable>& tables) {
  TextTable table;
  table.Add({"GROUP", "DESCRIPTION", "BACKEND", "MEMBERS"});
  for (const GroupTable& one : tables) {
    const ProcessGroup& group = one.group;
    table.Add({group.name, group.description, group.backend, group.members.Brief()});
  }
  return table.Render();
}

HttpResponse RecorderTables(bool nccl, Site& site, const HttpRequest& request) {
  constexpr uint32_t kRecent = 16;
  const auto render = [&](LiveJob& job) {
    const auto [listed, note] = RanksListed(site, request);
    const auto [records, unanswered] = Records(job, nccl, kRecent);
    std::vector<GroupTable> tables = Tabulate(records);
    const std::string memberships = Memberships(tables);
    KeepRecentRows(tables, kRecent);
    const bool everything = records.size() <= kMostRanksListed;
    return Section("Groups and Memberships", memberships) +
           Section("Collectives", CollectivesText(tables, unanswered, everything)) + note +
           DumpsOf(job, listed, records, GroupStatusJson);
  };
  return Plain(request, nccl ? "FlightRecorder NCCL" : "FlightRecorder",
               site.Ask(request, {}, render));
}

HttpResponse RecorderDumps(bool nccl, Site& site, const HttpRequest& request) {
  const auto render = [&](LiveJob& job) {
    const auto [listed, note] = RanksListed(site, request);
    const auto [records, unanswered] = Records(job, nccl, 0, listed);
    return note + DumpsOf(job, listed, records, RecorderJson) + Pre(UnansweredText(unanswered));
  };
  return Plain(request, nccl ? "FlightRecorder NCCL" : "FlightRecorder",
               site.Ask(request, {}, render));
}

HttpResponse WaitCounters(Site& site, const HttpRequest& request) {
  site.RequireJob();
  const std::pair<RankSet, std::string> listed = RanksListed(site, request);
  HttpRequest narrowed = request;
  narrowed.parameters["ranks"] = listed.first.ToString();
  const auto render = [&](LiveJob& job) {
    const auto [answers, unanswered] = job.CallHandler({"wait_counter_values"});
    const RankDirectory directory = job.Directory();
    std::string html;
    for (const Rank rank : listed.first.ToVector()) {
      html += Section(RankHeading(rank, directory), "");
      for (const HandlerAnswer& answer : answers) {
        if (answer.ranks.Contains(rank)) html += Pre(AnswerText(answer));
      }
      for (const auto& [ranks, reason] : unanswered) {
        if (ranks.Contains(rank)) html += Pre("No answer: " + Printable(Describe(reason)));
      }
    }
    return html;
  };
  return Plain(request, "Wait Counters", listed.second + site.Ask(narrowed, {}, render));
}

HttpResponse Store(Site& site, const HttpRequest& request) {
  const std::string name(kStoreHandler);
  return Plain(request, "TCPStore Keys", site.Ask(request, {}, [&](LiveJob& job) {
    return Pre(HandlerText(name, job.CallHandler({name})));
  }));
}

HttpResponse ProfilePage(Site& site, const HttpRequest& request) {
  const auto run = site.StartProfile(ProfileOrder::Of(request, 1, true));
  const ProfileReport& report = run->report.get();
  const std::string token = request.Text("token");
  std::string html = fmt::format(
      R"(<form class="toolbar"><label>Seconds <input type="number" name="duration" value="{:g}" min="0.01" max="{}" step="any"></label>{}<button>Take another</button></form>
)",
      run->order.query.duration_ns / 1e9, kMaxProfileSeconds,
      token.empty()
          ? ""
          : fmt::format(R"(<input type="hidden" name="token" value="{}">)", EscapeHtml(token)));
  html += Pre(ProfileText(report)) + "<div class=\"toolbar\">\n";
  if (!report.summary.ranks.empty()) html += "<button data-ranks=\"\">View all</button>\n";
  const auto [listed, note] = RanksListed(site, request);
  for (const Rank rank :
       ((listed | report.diagnosis.Implicated()) & report.summary.ranks).ToVector())
    html += fmt::format("<button data-ranks=\"{0}\">View {0}</button>\n", rank);
  return Plain(request, "torch profiler", html + "</div>\n<p role=\"status\"></p>\n" + note,
               Serialise({{"perfetto", site.options.page.perfetto}, {"profile", run->id}}));
}

}  // namespace

std::string PlainLinks(const HttpRequest& request) {
  constexpr std::pair<std::string_view, std::string_view> kLinks[] = {
      {"./", "hangscope"},
      {"stacks", "Python Stack Traces"},
      {"pyspy_dump", "py-spy Stacks"},
      {"fr_trace", "FlightRecorder CPU"},
      {"fr_trace_json", "(JSON)"},
      {"fr_trace_nccl", "FlightRecorder NCCL"},
      {"fr_trace_nccl_json", "(JSON)"},
      {"profile", "torch profiler"},
      {"wait_counters", "Wait Counters"},
      {"tcpstore", "TCPStore"},
      {"metrics", "Metrics"}};
  const std::string token = request.Text("token");
  std::string html = "<nav class=\"links\" aria-label=\"Plain pages\">\n";
  for (const auto& [path, label] : kLinks) {
    html += fmt::format("<a href=\"{}{}{}\">{}</a>\n", path.starts_with('.') ? "" : "./", path,
                        token.empty() ? "" : "?token=" + PercentEncode(token), label);
  }
  return html + "</nav>\n";
}

Routes TorchRoutes() {
  return {{"GET /stacks", std::bind_front(StacksPage, "Stacks")},
          {"GET /pyspy_dump", std::bind_front(StacksPage, "Stacks, read from outside")},
          {"GET /fr_trace", std::bind_front(RecorderTables, false)},
          {"GET /fr_trace_nccl", std::bind_front(RecorderTables, true)},
          {"GET /fr_trace_json", std::bind_front(RecorderDumps, false)},
          {"GET /fr_trace_nccl_json", std::bind_front(RecorderDumps, true)},
          {"GET /wait_counters", WaitCounters},
          {"GET /tcpstore", Store},
          {"GET /profile", ProfilePage}};
}

}  // namespace hangscope
