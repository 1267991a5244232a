#include "collector/report/steps_report.h"

#include <fmt/core.h>

#include "collector/report/json.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/diagnosis.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

double SecondsOf(int64_t nanoseconds) {
  return static_cast<double>(nanoseconds) / 1e9;
}

bool IsWaiting(const Spot& spot) {
  return spot.state == Spot::kWaiting;
}

const StepHistory& LongestOf(const Trend& trend) {
  return *std::ranges::max_element(trend.histories, {},
                                   [](const StepHistory& one) { return one.spans.size(); });
}

// By how many minutes ago.
std::vector<std::pair<int, double>> EarlierStepTimes(const StepHistory& history) {
  std::vector<std::pair<int, double>> times;
  for (const int minutes : {1, 10, 60, 24 * 60}) {
    const int64_t then_ns = history.taken_ns - int64_t{60'000'000'000} * minutes;
    const auto span = std::ranges::upper_bound(history.spans, then_ns, {}, &StepSpan::end_ns);
    if (span != history.spans.end() && span->begin_ns <= then_ns && span->rounds > 0)
      times.emplace_back(minutes, StepSecondsOf(history, *span));
  }
  return times;
}

Json TrendJson(const Trend& trend) {
  const StepHistory& longest = LongestOf(trend);
  Json spans = Json::array();
  for (const StepSpan& span : longest.spans) {
    spans.push_back(
        {{"begin", SecondsOf(span.begin_ns)},
         {"end", SecondsOf(span.end_ns)},
         {"step_seconds", span.rounds > 0 ? Json(StepSecondsOf(longest, span)) : Json()},
         {"break_seconds", std::max(span.Seconds() - span.round_seconds, 0.0)}});
  }
  return {{"step", trend.step},
          {"step_seconds", trend.step_seconds > 0 ? Json(trend.step_seconds) : Json()},
          {"slowdown", trend.slowdown ? ToJson(*trend.slowdown) : Json()},
          {"waiting", JsonArray(SharesOfWaiting(trend.histories),
                                [](const auto& one) {
                                  return Json{{"rank", OwnRank(one.first)}, {"share", one.second}};
                                })},
          {"history", std::move(spans)}};
}

}  // namespace

std::string TrendText(std::span<const StepHistory> histories) {
  const std::vector<Trend> trends = TrendsOf(histories, {});
  if (trends.empty()) return "";
  const Trend& trend = trends.front();
  std::string text = fmt::format("\nStep {}", trend.step);
  if (trend.step_seconds > 0)
    text += fmt::format(", at {} a step", DescribeStepTime(trend.step_seconds));
  for (const auto& [minutes, seconds] : EarlierStepTimes(LongestOf(trend)))
    text += fmt::format(
        "; {} ago, {}",
        minutes < 60 ? fmt::format("{} min", minutes) : fmt::format("{} h", minutes / 60),
        DescribeStepTime(seconds));
  text += ".\n";
  if (const auto& change = trend.slowdown) {
    text += fmt::format("Slower since {}, when a step took {}: `hangscope diagnose` says why.\n",
                        DescribeTimeOfDay(change->since_ns),
                        DescribeStepTime(change->step_seconds_before));
  }
  if (const auto shares = SharesOfWaiting(histories); shares.size() > 1) {
    const auto [least, most] =
        std::ranges::minmax_element(shares, {}, [](const auto& one) { return one.second; });
    text += fmt::format("Waiting for other ranks takes from {} of the time ({}) to {} ({}).\n",
                        Percent(least->second), Label(least->first), Percent(most->second),
                        Label(most->first));
  }
  return text;
}

std::map<Rank, double> SharesOfWaiting(std::span<const StepHistory> histories) {
  constexpr int64_t kLateNs = 30'000'000'000;
  std::map<Rank, double> shares;
  for (const StepHistory& history : histories) {
    const Spell spell = SpellOf(history, history.last_round_ns - kLateNs, INT64_MAX);
    if (spell.samples >= 20) shares[history.rank] = spell.workload.waiting;
  }
  return shares;
}

Json ToJson(const Slowdown& slowdown) {
  return {{"since", SecondsOf(slowdown.since_ns)},
          {"since_step", slowdown.since_step},
          {"step_seconds_before", slowdown.step_seconds_before},
          {"step_seconds", slowdown.step_seconds}};
}

Json StepsJson(std::span<const Trend> trends) {
  return trends.empty() ? Json() : TrendJson(trends.front());
}

Json StepsView(std::span<const Trend> trends) {
  if (trends.empty()) return {};
  Json view = TrendJson(trends.front());
  view["waiting"] = JsonArray(trends.front().histories, [](const StepHistory& history) {
    Json spans = Json::array();
    for (const StepSpan& span : history.spans) {
      if (span.rounds > 0)
        spans.push_back({span.begin_ns / 1'000'000'000, span.end_ns / 1'000'000'000,
                         std::lround(100 * ShareOf(history, span, IsWaiting))});
    }
    return Json{{"who", Label(history.rank)}, {"spans", std::move(spans)}};
  });
  return view;
}

std::string PhasesText(const SpotShares& shares) {
  std::vector<std::string> parts;
  const auto phases = SharesOfPhases(shares);
  for (size_t i = 0; i < phases.size(); ++i) {
    if (phases[i] >= 0.005)
      parts.push_back(fmt::format("{} {}", NameOf(static_cast<Phase>(i)), Percent(phases[i])));
  }
  return Join(parts, ", ");
}

std::string LinesText(const SpotShares& shares) {
  constexpr size_t kMostLines = 8;
  TextTable table;
  table.Add({"TIME", "IN", "PHASE", "INCLUDES"});
  size_t shown = 0;
  for (const LineShare& line : ByLineAndPhase(shares)) {
    if (line.line.function.empty() || line.share < 0.01 || shown == kMostLines) continue;
    ++shown;
    std::vector<std::string> within;
    if (line.waiting >= 0.01) within.push_back(Percent(line.waiting) + " waiting for other ranks");
    if (line.collecting >= 0.01) within.push_back(Percent(line.collecting) + " collecting garbage");
    table.Add({Percent(line.share), Shortly(line.line), std::string(NameOf(line.phase)),
               within.empty() ? "-" : Join(within, ", ")});
  }
  return shown == 0 ? "" : table.Render();
}

std::string Shortly(Frame frame) {
  constexpr size_t kLongest = 60;
  if (frame.function.size() > kLongest) frame.function = frame.function.substr(0, kLongest) + "...";
  frame.file = BaseName(frame.file);
  return Describe(frame);
}

Json PhasesJson(const std::map<Spot, double>& shares) {
  Json json = Json::object();
  const auto phases = SharesOfPhases(shares);
  for (size_t i = 0; i < phases.size(); ++i)
    json[std::string(NameOf(static_cast<Phase>(i)))] = phases[i];
  return shares.empty() ? Json() : json;
}

Json LinesJson(const std::map<Spot, double>& shares) {
  std::vector<LineShare> lines = ByLineAndPhase(shares);
  std::erase_if(lines, [](const LineShare& line) {
    return line.line.function.empty() || line.share < 0.005;
  });
  return JsonArray(lines, [](const LineShare& line) {
    Json json = ToJson(line.line);
    json.update({{"phase", NameOf(line.phase)},
                 {"share", line.share},
                 {"waiting_share", line.waiting},
                 {"collecting_share", line.collecting}});
    return json;
  });
}

}  // namespace hangscope
