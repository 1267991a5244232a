#include "collector/report/summary_report.h"

#include <fmt/core.h>

#include "collector/report/json.h"
#include "collector/report/page/page.h"
#include "collector/report/steps_report.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// In seconds, of a rank. The first six add up to the whole.
struct Account {
  double start_up = 0;
  double steps = 0;
  double evaluation = 0;
  double checkpoints = 0;
  double stalls = 0;
  double ending = 0;
  double step_count = 0;
  SpotShares in_steps;
  SpotShares in_breaks;

  double Input() const;
  double Whole() const { return start_up + steps + evaluation + checkpoints + stalls + ending; }
};

double TotalOf(const SpotShares& times) {
  double total = 0;
  for (const auto& [spot, seconds] : times) total += seconds;
  return total;
}

SpotShares Scaled(const SpotShares& times, double total) {
  const double sampled = TotalOf(times);
  SpotShares scaled;
  if (sampled > 0) AddShares(times, total / sampled, scaled);
  return scaled;
}

double TimeIn(const SpotShares& times, Phase phase) {
  return SharesOfPhases(times)[static_cast<size_t>(phase)];
}

bool IsMostlyBreaks(const StepHistory& history, const StepSpan& span) {
  SpotShares times;
  for (const SpotTime& time : span.times) times[history.recent.spots[time.spot]] += time.in_steps;
  return ShareOfBreaks(Scaled(times, 1)) > 0.5;
}

// Whatever allocates sets off a collection, which loading ahead would not mend.
bool IsInput(const Spot& spot) {
  return spot.phase == Phase::kInput && spot.state != Spot::kCollecting;
}

double Account::Input() const {
  double sum = 0;
  for (const auto& [spot, seconds] : in_steps) sum += IsInput(spot) ? seconds : 0;
  return sum;
}

// One rank may evaluate or save while the others wait, so those two are the most that any has
// spent.
Account AccountOf(std::span<const StepHistory> histories) {
  Account job;
  const double weight = 1 / static_cast<double>(histories.size());
  double breaks = 0;
  double in_last_break = 0;
  double within_steps = 0;
  for (const StepHistory& history : histories) {
    if (history.spans.empty()) continue;
    const double last =
        history.last_round_ns == 0
            ? 0
            : static_cast<double>(std::max<int64_t>(history.taken_ns - history.last_round_ns, 0)) /
                  1e9;
    double steps = 0;
    double its_breaks = 0;
    SpotShares in_steps;
    SpotShares in_breaks;
    for (const StepSpan& span : history.spans) {
      steps += span.round_seconds;
      its_breaks += std::max(span.Seconds() - span.round_seconds, 0.0);
      // An evaluation that comes first has rounds of its own.
      if (span.pattern == history.spans.back().pattern || !IsMostlyBreaks(history, span))
        job.step_count += weight * static_cast<double>(span.rounds) / history.rounds_per_step;
      for (const auto& [spot, within, between] : span.times) {
        in_steps[history.recent.spots[spot]] += within;
        in_breaks[history.recent.spots[spot]] += between;
      }
    }
    in_steps = Scaled(in_steps, steps);
    job.start_up +=
        weight * static_cast<double>(history.spans.front().begin_ns - history.started_ns) / 1e9;
    job.steps += weight * steps;
    breaks += weight * its_breaks;
    in_last_break += weight * last;
    // Those that come every few steps lie within them.
    std::erase_if(in_steps, [&](const auto& one) {
      const auto& [spot, seconds] = one;
      if (spot.phase != Phase::kEvaluation && spot.phase != Phase::kCheckpoint) return false;
      in_breaks[spot] += seconds;
      return true;
    });
    const double left = TotalOf(in_steps);
    if (left > 0) within_steps = std::max(within_steps, steps - left);
    job.evaluation = std::max(job.evaluation, TimeIn(in_breaks, Phase::kEvaluation));
    job.checkpoints = std::max(job.checkpoints, TimeIn(in_breaks, Phase::kCheckpoint));
    AddShares(in_steps, weight, job.in_steps);
    AddShares(in_breaks, weight, job.in_breaks);
  }
  job.steps -= within_steps;
  breaks += within_steps;
  // The other ranks have waited for those.
  const double sampled = TotalOf(job.in_steps);
  const double waiting = ShareIn(job.in_steps, Spot::kWaiting);
  for (auto& [spot, seconds] : job.in_steps) {
    if (spot.state == Spot::kWaiting && waiting > 0)
      seconds *= std::clamp(1 - (sampled - job.steps) / waiting, 0.0, 1.0);
  }
  job.checkpoints = std::min(job.checkpoints, breaks);
  job.evaluation = std::min(job.evaluation, breaks - job.checkpoints);
  job.ending = std::min(in_last_break, breaks - job.checkpoints - job.evaluation);
  job.stalls = breaks - job.checkpoints - job.evaluation - job.ending;
  return job;
}

std::string Place(const SpotShares& times, const auto& test) {
  SpotShares some = times;
  std::erase_if(some, [&](const auto& one) { return !test(one.first); });
  const LineShare greatest = GreatestFunction(some);
  return greatest.share > 0 ? ", above all in " + Shortly(greatest.line) : "";
}

// Computing is what the job is for, so only the rest can be worth mending.
std::vector<std::string> WorthMending(const Account& job,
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
    add(ShareIn(job.in_steps, Spot::kWaiting), "Waiting for other ranks", "",
        "`hangscope request profile` shows for whom.");
  for (auto& [price, line] : items) price *= job.steps / job.Whole();
  add(job.Input(), "Input", Place(job.in_steps, IsInput), "Load it ahead, in workers.");
  add(job.checkpoints, "Checkpoints", Place(job.in_breaks, in(Phase::kCheckpoint)),
      "Save less often, or in the background.");
  add(job.evaluation, "Evaluation", Place(job.in_breaks, in(Phase::kEvaluation)),
      "Evaluate less often, or on all ranks.");
  add(job.stalls, "Stalls",
      Place(job.in_breaks,
            [](const Spot& spot) {
              return spot.phase != Phase::kCheckpoint && spot.phase != Phase::kEvaluation;
            }),
      "The plot shows when.");
  // It weighs less in a longer run.
  if (job.start_up >= 60) add(job.start_up, "Start-up", "", "It ends with the first step.");
  std::ranges::stable_sort(items, std::greater());
  std::vector<std::string> lines;
  for (const auto& [share, line] : items) {
    if (share >= kLeastShare && lines.size() < kMostItems) lines.push_back(line);
  }
  return lines;
}

std::string TimesText(const Account& job) {
  TextTable table;
  const auto add = [&](const char* name, double seconds, const std::string& more = "") {
    if (seconds >= 0.002 * job.Whole())
      table.Add({name, DescribeStepTime(seconds), Percent(seconds / job.Whole()), more});
  };
  add("start-up", job.start_up);
  add("steps", job.steps);
  add("  input", job.Input());
  add("  waiting", ShareIn(job.in_steps, Spot::kWaiting), "for other ranks");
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
  const Account job = AccountOf(trends.empty() ? histories : trends.front().histories);
  const World* world = WorldOf(worlds, trends.empty() ? 0 : trends.front().first_rank);
  const std::vector<std::string> advice =
      trends.empty() ? std::vector<std::string>() : WorthMending(job, findings);
  const SpotShares spots = Scaled(trends.empty() ? job.in_breaks : job.in_steps, 1);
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
                       {"waiting", ShareIn(job.in_steps, Spot::kWaiting)},
                       {"evaluation", job.evaluation},
                       {"checkpoints", job.checkpoints},
                       {"stalls", job.stalls},
                       {"ending", job.ending}}},
                     {"phases", PhasesJson(spots)},
                     {"lines", LinesJson(spots)},
                     {"worth_mending", advice},
                     {"steps", StepsJson(histories, worlds)}};
  const Json data = {{"saved", true},
                     {"text", text},
                     {"seconds", json["seconds"]},
                     {"steps", StepsView(histories, worlds)}};
  return {text, Serialise(json),
          PageHtml({"hangscope summary",
                    fmt::format("<noscript><pre>{}</pre></noscript>", EscapeHtml(text)),
                    "run_summary.js", Serialise(data)})};
}

}  // namespace hangscope
