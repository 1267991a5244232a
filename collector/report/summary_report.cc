#include "collector/report/summary_report.h"

#include <fmt/core.h>

#include <functional>

#include "collector/report/json.h"
#include "collector/report/page/page.h"
#include "collector/report/run_account.h"
#include "collector/report/steps_report.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::string Place(const SpotShares& times, const auto& test) {
  SpotShares some = times;
  std::erase_if(some, [&](const auto& one) { return !test(one.first); });
  const LineShare greatest = GreatestFunction(some);
  return greatest.share > 0 ? ", above all in " + Shortly(greatest.line) : "";
}

// Computing is what the job is for, so only the rest can be worth mending.
std::vector<std::string> WorthMending(const RunAccount& job,
                                      std::vector<std::pair<double, std::string>> items) {
  constexpr double kLeastShare = 0.05;
  constexpr size_t kMostItems = 2;
  const auto in = [](Phase phase) {
    return [phase](const Spot& spot) { return spot.phase == phase; };
  };
  const auto add = [&](double seconds, std::string_view what, const std::string& place,
                       std::string_view advice) {
    const double share = seconds / job.Whole();
    items.emplace_back(
        share, fmt::format("{} took {} of the run{}. {}", what, Percent(share), place, advice));
  };
  // A finding says why ranks have waited.
  if (items.empty())
    add(job.Waiting(), "Waiting for other ranks", "",
        "`hangscope request profile` shows for whom.");
  for (auto& [price, line] : items) price *= job.steps / job.Whole();
  add(job.Input(), "Input", Place(job.in_steps, IsInput), "Load it ahead, in workers.");
  add(job.checkpoints, "Checkpoints", Place(job.in_breaks, in(Phase::kCheckpoint)),
      "Save less often, or in the background.");
  add(job.evaluation, "Evaluation", Place(job.in_breaks, in(Phase::kEvaluation)),
      "Evaluate less often, or on all ranks.");
  add(job.stalls, "Stalls", Place(job.in_breaks, std::not_fn(IsBreak)), "The plot shows when.");
  // It weighs less in a longer run.
  if (job.start_up >= 60) add(job.start_up, "Start-up", "", "It ends with the first step.");
  std::ranges::stable_sort(items, std::greater());
  std::vector<std::string> lines;
  for (const auto& [share, line] : items) {
    if (share >= kLeastShare && lines.size() < kMostItems) lines.push_back(line);
  }
  return lines;
}

std::string TimesText(const RunAccount& job) {
  TextTable table;
  const auto add = [&](const char* name, double seconds, const std::string& more = "") {
    if (seconds >= 0.002 * job.Whole())
      table.Add({name, DescribeStepTime(seconds), Percent(seconds / job.Whole()), more});
  };
  add("start-up", job.start_up);
  add("steps", job.steps);
  add("  input", job.Input());
  add("  waiting", job.Waiting(), "for other ranks");
  add("  garbage", ShareIn(job.in_steps, Spot::kCollecting), "being collected");
  add("evaluation", job.evaluation);
  add("checkpoints", job.checkpoints);
  add("stalls", job.stalls);
  add("ending", job.ending, "after the last step");
  return table.Render("  ");
}

}  // namespace

RunSummary SummariseRun(std::span<const StepHistory> histories, const Worlds& worlds,
                        const std::vector<std::pair<double, std::string>>& findings) {
  if (histories.empty() || worlds.empty())
    return {"there is no summary, since no rank joined a process group or reported progress\n"};
  const Naming naming(worlds);
  const std::vector<Trend> trends = TrendsOf(histories, worlds);
  const RunAccount job = AccountOf(trends.empty() ? histories : trends.front().histories);
  const World* world = WorldOf(worlds, trends.empty() ? 0 : trends.front().first_rank);
  const std::vector<std::string> advice =
      trends.empty() ? std::vector<std::string>() : WorthMending(job, findings);
  const SpotShares spots = ScaledTo(1, trends.empty() ? job.in_breaks : job.in_steps);
  const double step_seconds = job.step_count > 0 ? job.steps / job.step_count : 0;

  std::string text =
      fmt::format("{} ran for {}", Count(world->size, "rank"), DescribeSeconds(job.Whole()));
  if (trends.empty()) {
    text += ", with no steps that their collectives show; hangscope.progress marks them.\n";
  } else {
    text += fmt::format(
        ": {} of {}.\n{}",
        Count(trends.front().reported ? std::llround(job.step_count) : trends.front().step, "step"),
        DescribeStepTime(step_seconds), TimesText(job));
  }
  if (!trends.empty() && !spots.empty()) text += "\nWithin a step: " + PhasesText(spots) + ".\n";
  if (const std::string lines = LinesText(spots); !lines.empty()) text += "\n" + lines;
  if (!advice.empty()) text += "\nMost worth mending:\n";
  for (const std::string& line : advice) text += "  " + Printable(line) + "\n";

  const Json json = {{"world_size", world->size},
                     {"seconds",
                      {{"whole", job.Whole()},
                       {"start_up", job.start_up},
                       {"steps", job.steps},
                       {"input", job.Input()},
                       {"waiting", job.Waiting()},
                       {"evaluation", job.evaluation},
                       {"checkpoints", job.checkpoints},
                       {"stalls", job.stalls},
                       {"ending", job.ending}}},
                     {"phases", PhasesJson(spots)},
                     {"lines", LinesJson(spots)},
                     {"worth_mending", advice},
                     {"steps", StepsJson(trends)}};
  const Json data = {
      {"saved", true}, {"text", text}, {"seconds", json["seconds"]}, {"steps", StepsView(trends)}};
  return {text, Serialise(json),
          PageHtml({"hangscope summary",
                    fmt::format("<noscript><pre>{}</pre></noscript>", EscapeHtml(text)),
                    "run_summary.js", Serialise(data)})};
}

}  // namespace hangscope
