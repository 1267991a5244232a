#include "collector/report/views/views.h"

#include "collector/analysis/first_failure.h"
#include "collector/analysis/phrases.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostFindings = 8;

Json FindingView(const Evidence& evidence, const Waits& waits, const Finding& finding) {
  std::vector<std::string> lines;
  for (const StackGroup& other : finding.waits_on) {
    const auto own = InnermostUserFrame(other.frames);
    const bool holds = !other.holding_lock.empty() || !other.holding_gil.empty();
    lines.push_back(fmt::format("{} {}{}", holds ? "held up by its" : "perhaps waiting for its",
                                DescribeThread(other), own ? ", in " + Describe(*own) : ""));
  }
  if (const auto& divergence = finding.first_divergence) {
    lines.push_back(fmt::format("it began at #{}, where a call from {} paired with one from {}",
                                divergence->sequence, Describe(divergence->culprit),
                                Describe(divergence->peers)));
  }
  for (const std::string& line : finding.evidence) lines.push_back(Printable(line));
  return {{"kind", NameOf(finding.kind)},
          {"summary", Printable(finding.summary)},
          {"culprits", finding.culprits.ToString()},
          {"suspects", finding.suspects.ToString()},
          {"waiting", finding.waiting.ToString()},
          {"seconds", finding.seconds},
          {"where", finding.where ? Describe(*finding.where) : ""},
          {"file", finding.where ? Printable(finding.where->file) : ""},
          {"doing", Printable(finding.doing)},
          {"evidence", lines},
          {"next_step", Printable(finding.next_step)},
          {"graph", WaitGraphView(evidence, waits, finding)}};
}

Json ProcessView(const PlacedRank& placed) {
  const ProcessInfo& info = placed.info;
  return {{"host", Printable(placed.host)},
          {"pid", info.pid},
          {"state", StateName(info.state)},
          {"joined", info.joined},
          {"restarts", info.incarnation},
          {"heard_seconds", static_cast<double>(placed.heard_ms_ago) / 1e3},
          {"ending", info.ending ? Describe(*info.ending) : ""}};
}

}  // namespace

Json PictureView(const Evidence& evidence, const Waits& waits, const Diagnosis& diagnosis) {
  const std::span findings(diagnosis.findings.data(),
                           std::min(diagnosis.findings.size(), kMostFindings));
  const auto finding_view = [&](const Finding& one) { return FindingView(evidence, waits, one); };
  return {{"state", NameOf(diagnosis.state)},
          {"summary", Printable(diagnosis.summary)},
          {"findings", JsonArray(findings, finding_view)},
          {"more_findings", diagnosis.findings.size() - findings.size()},
          {"unanswered", UnansweredView(diagnosis.unanswered)},
          {"stacks", StacksView({evidence.LastLook().stacks}, {})},
          {"collectives", CollectivesView(evidence.Tables(), diagnosis)}};
}

Json RankView(const PlacedRank* placed, const StacksAnswer& stacks, const RankCollectives* records,
              const std::vector<Unanswered>& unanswered) {
  return {{"process", placed != nullptr ? ProcessView(*placed) : Json()},
          {"stacks", StacksView(stacks, unanswered)},
          {"records", records != nullptr ? RecordsView(*records) : Json::array()}};
}

Json HostsView(const RankDirectory& directory) {
  std::vector<std::pair<std::string_view, RankSet>> hosts;
  std::map<std::string_view, size_t> places;
  for (const auto& [rank, placed] : directory) {
    const auto [place, added] = places.try_emplace(placed.host, hosts.size());
    if (added) hosts.emplace_back(placed.host, RankSet());
    hosts[place->second].second.Add(rank);
  }
  return JsonArray(hosts, [](const auto& host) {
    return Json::array({Printable(host.first), host.second.ToString()});
  });
}

Json StatesView(const RankStates& states) {
  Json view = Json::object();
  for (const auto& [state, ranks] : states) view[std::string(state)] = ranks.ToString();
  return view;
}

Json UnansweredView(const std::vector<Unanswered>& unanswered) {
  constexpr size_t kMostReasons = 50;
  return JsonArray(
      std::span(unanswered).first(std::min(unanswered.size(), kMostReasons)),
      [](const Unanswered& one) {
        return Json{{"ranks", one.ranks.ToString()}, {"reason", Printable(Describe(one.reason))}};
      });
}

}  // namespace hangscope
