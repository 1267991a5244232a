#include "collector/report/page/html_report.h"

#include "collector/analysis/sources/sources.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/page/page.h"
#include "collector/report/views/views.h"

namespace hangscope {
namespace {

constexpr size_t kMostRanksInDetail = 64;

StacksAnswer StacksOf(const Snapshot& snapshot, Rank rank) {
  for (const RankCloseUp& close_up : snapshot.close_ups) {
    if (!GroupsOf(close_up.groups, {rank}).empty()) return {close_up.groups, {}, close_up.others};
  }
  return {GroupsOf(snapshot.looks.back().stacks, {rank})};
}

// Those nearest to the cause, and then the lowest. The others have their stacks in the picture.
Json RanksInDetail(const Snapshot& snapshot, const Facts& facts, const Diagnosis& diagnosis) {
  std::vector<RankSet> by_interest = {diagnosis.Implicated()};
  for (const Finding& finding : diagnosis.findings) {
    if (!finding.chain.empty()) by_interest.push_back(finding.chain.front().ranks);
  }
  const RankSet& world = facts.everyone;
  by_interest.push_back(world);
  Json ranks = Json::object();
  for (const RankSet& some : by_interest) {
    for (const Rank rank : (some & world).ToVector()) {
      if (ranks.size() == kMostRanksInDetail) return ranks;
      const auto placed = Find(snapshot.looks.back().directory, rank);
      ranks[std::to_string(rank)] =
          RankView(placed ? &*placed : nullptr, StacksOf(snapshot, rank), facts[rank].records, {});
    }
  }
  return ranks;
}

// In seconds since 1970; null for PyTorch's dumps, which do not say.
Json TimeTaken(const Summary& summary) {
  if (summary.rows.empty() || summary.rows.front().taken_ns == 0) return {};
  return summary.rows.front().taken_ns / 1'000'000'000;
}

}  // namespace

std::string HtmlReport(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  const Naming naming(snapshot.worlds);
  const auto facts = ReadFacts(snapshot);
  const Look& look = snapshot.looks.back();
  const Json data = {{"saved", true},
                     {"time", TimeTaken(*facts->summary)},
                     {"world_size", snapshot.world_size},
                     {"states", StatesView(StatesOf(PulseOf(snapshot), diagnosis))},
                     {"steps", StepsView(facts->trends)},
                     {"hosts", HostsView(look.directory)},
                     {"picture", PictureView(look, *facts, diagnosis)},
                     {"ranks", RanksInDetail(snapshot, *facts, diagnosis)}};
  return PageHtml(
      {"hangscope report",
       fmt::format("<noscript><pre>{}</pre></noscript>", EscapeHtml(DiagnosisText(diagnosis))),
       "main.js", Serialise(data)});
}

}  // namespace hangscope
