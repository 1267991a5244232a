#include "collector/report/profile_report.h"

#include <fmt/core.h>

#include "collector/report/diagnosis_report.h"
#include "collector/report/json.h"
#include "collector/report/steps_report.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostClassesShown = 8;

// The longest first.
std::vector<std::pair<RankSet, double>> WaitedFor(const TimeUse& use, double least, size_t most) {
  std::vector<std::pair<RankSet, double>> found;
  for (const auto& entry : use.waited_for) {
    if (entry.second >= least) found.emplace_back(entry);
  }
  std::ranges::stable_sort(found, {}, [](const auto& entry) { return -entry.second; });
  found.resize(std::min(found.size(), most));
  return found;
}

// The most bytes first.
auto Heaviest(const TrafficByCall& traffic) {
  std::vector<std::pair<TrafficByCall::key_type, Traffic>> rows(traffic.begin(), traffic.end());
  std::ranges::stable_sort(rows, {}, [](const auto& row) { return -row.second.bytes; });
  return rows;
}

std::string TrafficText(const StepProfile& steps) {
  constexpr size_t kMostRows = 6;
  const char* const each = steps.step_seconds > 0 ? "STEP" : "SECOND";
  TextTable table;
  table.Add({"COLLECTIVE", "GROUP", fmt::format("CALLS A {}", each),
             fmt::format("BYTES A {}", each), "BUS BANDWIDTH"});
  const auto rows = Heaviest(steps.traffic);
  for (const auto& [call, its] : std::span(rows).first(std::min(rows.size(), kMostRows))) {
    table.Add({call.first, call.second.empty() ? "-" : call.second,
               fmt::format("{:.3g}", its.calls), its.bytes > 0 ? DescribeBytes(its.bytes) : "-",
               its.seconds > 0 && its.timed_bytes > 0
                   ? fmt::format("{}{}/s", its.exact ? "" : "at least ",
                                 DescribeBytes(its.bus_factor * its.timed_bytes / its.seconds))
                   : "-"});
  }
  return rows.empty() ? "" : "\n" + table.Render();
}

std::string StepsText(const ProfileReport& report) {
  constexpr double kFewSteps = 3;
  const StepProfile& steps = report.summary.conclusion.steps;
  const std::string phases = PhasesText(steps.spots);
  std::string text = steps.step_seconds > 0 ? "A step takes " + DescribeStepTime(steps.step_seconds)
                                            : "No steps were found in the collectives";
  const bool of_a_step = steps.step_seconds > 0 && steps.steps > 0;
  text +=
      (phases.empty() ? "" : (of_a_step ? ": " : ". The window's time goes to ") + phases) + ".\n";
  if (steps.exposed)
    text += fmt::format("Communication that nothing overlaps takes {} of the time.\n",
                        Percent(*steps.exposed));
  if (steps.step_seconds > 0 && steps.steps < kFewSteps) {
    text += fmt::format(
        "The window held {}{}.\n",
        of_a_step ? fmt::format("only {}, too few to judge by",
                                Count(std::max(std::lround(steps.steps), 1L), "whole step"))
                  : "no whole step",
        report.query && !report.summary.conclusion.stuck
            ? fmt::format(": take --duration {:.0f}", std::ceil(6 * steps.step_seconds))
            : "");
  }
  const std::string lines = LinesText(steps.spots);
  return text + (lines.empty() ? "" : "\n" + lines) + TrafficText(steps);
}

Json StepsJson(const StepProfile& steps) {
  const auto traffic_json = [](const auto& row) {
    const auto& [call, its] = row;
    return Json{{"operation", call.first},
                {"group", call.second},
                {"calls", its.calls},
                {"bytes", its.bytes},
                {"bus_bytes_per_second",
                 its.seconds > 0 ? Json(its.bus_factor * its.timed_bytes / its.seconds) : Json()},
                {"exact", its.exact}};
  };
  return {{"step_seconds", steps.step_seconds > 0 ? Json(steps.step_seconds) : Json()},
          {"whole_steps", steps.steps},
          {"phases", PhasesJson(steps.spots)},
          {"exposed_communication", steps.exposed ? Json(*steps.exposed) : Json()},
          {"lines", LinesJson(steps.spots)},
          {"collectives", JsonArray(Heaviest(steps.traffic), traffic_json)}};
}

std::string ClassesText(const std::vector<RankClass>& classes) {
  TextTable table;
  TextTable gpus;
  table.Add({"RANKS", "WORKING", "BLOCKED", "WAITING", "FOR", "MORE THAN THE OTHERS IN"});
  gpus.Add({"RANKS", "GPU COMPUTE", "COMMUNICATION", "BOTH AT ONCE", "IDLE"});
  RankSet rest;
  bool has_gpus = false;
  for (size_t i = 0; i < classes.size(); ++i) {
    const auto& [ranks, use, differs_in] = classes[i];
    // The last is the largest, which the others are read against.
    if (i + 1 >= kMostClassesShown && i + 1 < classes.size()) {
      rest |= ranks;
      continue;
    }
    std::vector<std::string> whom;
    for (const auto& [others, share] : WaitedFor(use, 0.05, 2))
      whom.push_back(fmt::format("{} ({})", Label(others), Percent(share)));
    std::vector<std::string> row = {
        Brief(ranks),         Percent(1 - use.waiting - use.blocked), Percent(use.blocked),
        Percent(use.waiting), whom.empty() ? "-" : Join(whom, ", "),  "-"};
    for (const auto& [frame, share, peers_share] : differs_in) {
      row.back() =
          fmt::format("{}: {} against {}", Shortly(frame), Percent(share), Percent(peers_share));
      table.Add(std::exchange(row, std::vector<std::string>(row.size())));
    }
    if (differs_in.empty()) table.Add(row);
    if (!use.gpu) continue;
    has_gpus = true;
    gpus.Add({Brief(ranks), Percent(use.gpu->compute), Percent(use.gpu->communication),
              Percent(use.gpu->overlap), Percent(use.gpu->idle)});
  }
  return table.Render() + (rest.empty() ? "" : fmt::format("--json also has {}.\n", Label(rest))) +
         (has_gpus ? "\n" + gpus.Render() : "");
}

std::string Conclusion(const ProfileReport& report) {
  if (!report.diagnosis.findings.empty()) {
    Diagnosis diagnosis = report.diagnosis;
    diagnosis.unanswered.clear();
    return DiagnosisText(diagnosis);
  }
  if (!report.whole_job) return "Only some ranks are here, so none is named as the cause.\n";
  if (report.summary.conclusion.met) return "No rank is seen to hold up the others.\n";
  return "No collective was paired across ranks, so none can be seen to hold up another.\n";
}

std::string WhatWasWritten(const ProfileReport& report) {
  const ProfileSummary& summary = report.summary;
  std::string text;
  if (report.query) {
    text = fmt::format("Sampled {} for {:g} s at {} Hz: {}, {} missed.", Label(summary.ranks),
                       report.query->duration_ns / 1e9, report.query->rate_hz,
                       Count(summary.samples, "sample"), summary.missed_samples);
  } else {
    text = fmt::format("Merged {}{}.", Label(summary.ranks),
                       report.whole_job ? "" : fmt::format(" of {}", report.files.world_size));
  }
  if (summary.clock_error_ns > 0 && summary.ranks.size() > 1) {
    text += fmt::format(" Clocks agree {} {:.2g} ms.", report.query ? "within" : "to about",
                        summary.clock_error_ns / 1e6);
  }
  if (report.path.empty()) return text + "\n";
  text += fmt::format("\nWrote {}; open it at https://ui.perfetto.dev\n", Printable(report.path));
  if (report.ranks_in_trace != summary.ranks) {
    text += fmt::format(
        "It holds only {}, the outliers and one of each class: all {} would be too much for "
        "Perfetto ({} MB). --ranks chooses others{}.\n",
        Label(report.ranks_in_trace), summary.ranks.size(), summary.bytes / 1'000'000,
        report.per_rank_folder.empty() ? ", and --per-rank DIR writes a trace of each" : "");
  }
  if (!report.per_rank_folder.empty())
    text += fmt::format("Each rank's own trace is in {}\n", Printable(report.per_rank_folder));
  return text;
}

Json ClassJson(const RankClass& alike) {
  const TimeUse& use = alike.use;
  Json gpu;
  if (use.gpu) {
    gpu = {{"compute_seconds", use.seconds * use.gpu->compute},
           {"communication_seconds", use.seconds * use.gpu->communication},
           {"overlap_seconds", use.seconds * use.gpu->overlap},
           {"idle_seconds", use.seconds * use.gpu->idle}};
  }
  const auto wait_json = [&](const auto& entry) {
    return Json{{"ranks", ToJson(entry.first)},
                {"who", Label(entry.first)},
                {"seconds", use.seconds * entry.second}};
  };
  const auto difference_json = [](const LostTime& lost) {
    Json json = ToJson(lost.frame);
    json.update({{"share", lost.share}, {"others_share", lost.peers_share}});
    return json;
  };
  return {{"ranks", ToJson(alike.ranks)},
          {"who", Label(alike.ranks)},
          {"working_seconds", use.seconds * (1 - use.waiting)},
          {"blocked_seconds", use.seconds * use.blocked},
          {"waiting_seconds", use.seconds * use.waiting},
          {"waited_for", JsonArray(WaitedFor(use, 0.001, 16), wait_json)},
          {"differs_in", JsonArray(alike.differs_in, difference_json)},
          {"gpu", gpu}};
}

}  // namespace

std::string ProfileText(const ProfileReport& report) {
  constexpr size_t kMostNotes = 12;
  const Naming naming(report.diagnosis.worlds);
  const ProfileSummary& summary = report.summary;
  const std::string unanswered = UnansweredText(report.diagnosis.unanswered);
  if (summary.ranks.empty())
    return "No rank gave a profile, so no trace was written.\n" + unanswered;
  std::string text = fmt::format("{}\n{}\n{}\n{}", Conclusion(report), StepsText(report),
                                 ClassesText(summary.conclusion.classes), WhatWasWritten(report));
  for (const auto& [ranks, reason] : summary.cut_short)
    text += fmt::format("Sampling of {} ended early: {}\n", Label(ranks), Printable(reason.detail));
  for (size_t i = 0; i < summary.notes.size() && i < kMostNotes; ++i)
    text +=
        Sentence(Label(summary.notes[i].ranks) + ": " + Printable(summary.notes[i].reason.detail)) +
        "\n";
  if (summary.notes.size() > kMostNotes)
    text += fmt::format("--json has {}.\n", Count(summary.notes.size() - kMostNotes, "more note"));
  for (const auto& [path, reason] : report.files.skipped)
    text += Printable(fmt::format("Skipped {}: {}", path, reason)) + "\n";
  return text + unanswered;
}

std::string ProfileJson(const ProfileReport& report) {
  const ProfileSummary& summary = report.summary;
  const Naming naming(report.diagnosis.worlds);
  Json json = {{"trace", summary.ranks.empty() ? Json() : Json(report.path)},
               {"ranks", ToJson(summary.ranks)},
               {"ranks_in_trace", ToJson(report.ranks_in_trace)},
               {"duration_seconds",
                (report.query ? report.query->duration_ns : summary.window.Length()) / 1e9},
               {"clock_error_seconds", summary.clock_error_ns / 1e9},
               {"findings", JsonArray(report.diagnosis.findings, FindingJson)},
               {"classes", JsonArray(summary.conclusion.classes, ClassJson)},
               {"time", StepsJson(summary.conclusion.steps)},
               {"notes", ToJson(summary.notes)},
               {"unanswered", ToJson(report.diagnosis.unanswered)}};
  if (report.query) {
    json.update({{"rate_hz", report.query->rate_hz},
                 {"samples", summary.samples},
                 {"missed_samples", summary.missed_samples},
                 {"cut_short", ToJson(summary.cut_short)}});
  } else {
    json["skipped"] = JsonArray(report.files.skipped, [](const SkippedFile& file) {
      return Json{{"path", file.path}, {"reason", file.reason}};
    });
  }
  return Serialise(json);
}

}  // namespace hangscope
