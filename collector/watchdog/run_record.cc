#include "collector/watchdog/run_record.h"

#include <unistd.h>

#include "collector/monitor/pulse.h"
#include "collector/report/snapshot_folder.h"
#include "collector/report/steps_report.h"
#include "collector/report/summary_report.h"
#include "collector/watchdog/dated_names.h"
#include "collector/watchdog/errands.h"
#include "collector/watchdog/job_log.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

// It began late, and may have ended.
double PriceOverAll(const Slowdown& change, const StepHistory& history) {
  const Workload since = SpellOf(history, change.since_ns, INT64_MAX).workload;
  if (since.seconds == 0) return 0;
  return since.seconds * (1 - change.step_seconds_before / since.step_seconds) /
         SpellOf(history, INT64_MIN, INT64_MAX).workload.seconds;
}

}  // namespace

void RunRecord::Update(std::vector<StepHistory> histories, const Worlds& worlds) {
  if (histories.empty()) return;
  if (KeepRanks(worlds_, worlds)) {
    for (StepHistory& earlier : histories_) {
      if (earlier.rank < RankCount(worlds) &&
          std::ranges::count(histories, earlier.rank, &StepHistory::rank) == 0)
        histories.push_back(std::move(earlier));
    }
  }
  std::ranges::sort(histories, {}, &StepHistory::rank);
  histories_ = std::move(histories);
  worlds_ = worlds;
}

void RunRecord::Note(const WordedFinding& finding) {
  if (finding.price == 0) return;
  if (finding.slowdown) slowdown_ = finding.slowdown;
  findings_[finding.kind] = {
      finding.price,
      finding.summary + (finding.where ? " In " + Shortly(*finding.where) + "." : "")};
}

void RunRecord::Conclude(const std::string& output) const {
  std::vector<std::pair<double, std::string>> findings;
  findings.reserve(findings_.size());
  for (const auto& [kind, finding] : findings_) {
    findings.push_back(finding);
    if (kind == Kind::kSlowdown && slowdown_ && !histories_.empty())
      findings.back().first = PriceOverAll(*slowdown_, histories_.front());
  }
  const RunSummary summary = SummariseRun(histories_, worlds_, findings);
  Print(STDERR_FILENO, "hangscope: " + summary.text);
  if (summary.html.empty()) return;
  const Files files = {{"summary.txt", summary.text},
                       {"summary.json", summary.json},
                       {"summary.html", summary.html}};
  try {
    const auto folder = Errands().Fetch(std::chrono::seconds(3), [=] {
      return MakeUnderFreeName(std::filesystem::absolute(output) / "summaries" / TimeStamp(), "",
                               [&](const auto& path) { SaveFolder(path, files); });
    });
    if (!folder) throw Error("cannot save in {} (its file system does not answer)", output);
    Remark("the summary, with plots, is in " + (*folder / "summary.html").string());
  } catch (const std::exception& error) {
    Remark(error.what());
  }
}

}  // namespace hangscope
