#include "tests/fuzz/render.h"

#include <nlohmann/json.hpp>

#include "collector/report/collectives_report.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/page/html_report.h"
#include "collector/report/stacks_report.h"
#include "collector/report/steps_report.h"
#include "collector/report/summary_report.h"
#include "collector/report/text/stack_tree.h"
#include "schemas/base/text.h"

namespace hangscope::fuzz {

void RequirePlain(std::string_view text) {
  const auto is_control = [](unsigned char byte) {
    return (byte < 0x20 && byte != '\n') || byte == 0x7f;
  };
  if (std::ranges::any_of(text, is_control))
    throw std::logic_error("a control character reached the terminal: " + Printable(text));
}

void RequireJson(std::string_view text) {
  if (!nlohmann::json::accept(text)) throw std::logic_error("this is not JSON: " + Printable(text));
}

void Render(const Snapshot& snapshot) {
  if (snapshot.world_size > kLargestWorld) return;
  const Diagnosis diagnosis = Diagnose(snapshot);
  RequirePlain(DiagnosisText(diagnosis));
  RequireJson(DiagnosisJson(diagnosis));
  HtmlReport(snapshot, diagnosis);
  RequirePlain(TrendText(snapshot.steps));
  RequirePlain(SummariseRun(snapshot.steps, {{.size = kRankLimit}}, {}).text);
  const Look& look = snapshot.looks.back();
  RequirePlain(CollectivesText(Tabulate(look.collectives), look.unanswered, true));
  const StacksAnswer stacks{GroupsOf(look.stacks, RankSet::FirstN(kLargestWorld))};
  RequirePlain(StackTree(stacks, look.directory, false));
  RequirePlain(StacksFolded(stacks));
}

simulator::Simulation Simulated(simulator::Fault fault) {
  return {
      simulator::MeshSchedule(4),
      {.fault = fault, .culprit = 2, .step = 1, .ring_size = 6, .start_ns = simulator::kStartNs}};
}

}  // namespace hangscope::fuzz
