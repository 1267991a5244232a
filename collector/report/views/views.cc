#include "collector/report/views/views.h"

#include "collector/analysis/sources/onlookers.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostFindings = 8;

Json FindingView(const Facts& facts, const WordedFinding& finding) {
  std::vector<std::string> lines;
  lines.reserve(finding.waits_on.size() + finding.evidence.size());
  const auto source_view = [](const SourceLine& line) {
    return Json::array({Describe(line.frame), Printable(line.text)});
  };
  for (const AwaitedThread& other : finding.waits_on) {
    lines.push_back(fmt::format("{} its {}{}", HowWaitedOn(other), DescribeThread(other.thread),
                                other.line ? ", in " + Describe(*other.line) : ""));
  }
  if (const auto& branching = finding.branching) {
    lines.push_back(fmt::format("{}: they part at {} and line {}", Describe(*branching),
                                Describe(branching->odd.line), branching->usual.line.line));
  }
  for (const Difference& one : finding.differences) lines.push_back(Describe(one));
  if (const auto& began = finding.first_divergence)
    lines.push_back(fmt::format("it began at #{}, where {}", began->sequence, Describe(*began)));
  for (const std::string& line : finding.evidence) lines.push_back(Printable(line));
  if (finding.step && !IsOfPace(finding.kind)) lines.push_back(Describe(*finding.step));
  for (const Quote& one : finding.quotes)
    lines.push_back(Printable(fmt::format("{}:{}: {}", BaseName(one.file), one.line, one.text)));
  return {{"domain", NameOf(finding.attribution.domain)},
          {"action", NameOf(finding.attribution.action)},
          {"traceback", JsonArray(Split(Trim(finding.traceback), '\n'), Printable)},
          {"summary", Printable(finding.summary)},
          {"culprits", finding.culprits.ToString()},
          {"suspects", finding.suspects.ToString()},
          {"waiting", finding.waiting.ToString()},
          {"seconds", finding.seconds},
          {"where", finding.where ? Describe(*finding.where) : ""},
          {"file", finding.where ? Printable(finding.where->file) : ""},
          {"doing", Printable(finding.doing)},
          {"evidence", lines},
          {"source", JsonArray(finding.source, source_view)},
          {"next_step", Printable(finding.next_step)},
          {"graph", WaitGraphView(facts, finding)}};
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

Json PictureView(const Look& look, const Facts& facts, const Diagnosis& diagnosis) {
  const Naming naming(diagnosis.worlds);
  const std::span findings(diagnosis.findings.data(),
                           std::min(diagnosis.findings.size(), kMostFindings));
  const auto finding_view = [&](const WordedFinding& one) { return FindingView(facts, one); };
  return {{"state", NameOf(diagnosis.state)},
          {"summary", Printable(diagnosis.summary)},
          {"findings", JsonArray(findings, finding_view)},
          {"more_findings", diagnosis.findings.size() - findings.size()},
          {"unanswered", UnansweredView(diagnosis.unanswered)},
          {"stacks", StacksView(WithoutOnlookers({look.stacks}, diagnosis.worlds), {})},
          {"worlds", WorldsView(diagnosis.worlds)},
          {"collectives", CollectivesView(*facts.summary, diagnosis)}};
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
  for (const auto& entry : directory) {
    const PlacedRank& placed = entry.second;
    const auto [place, added] = places.try_emplace(placed.host, hosts.size());
    if (added) hosts.emplace_back(placed.host, RankSet());
    hosts[place->second].second |= RanksOf(entry);
  }
  return JsonArray(hosts, [](const auto& host) {
    return Json::array({Printable(host.first), host.second.ToString()});
  });
}

Json WorldsView(const Worlds& worlds) {
  return JsonArray(worlds, [](const World& world) {
    return Json{{"name", Printable(world.name)},
                {"role", NameOf(world.role)},
                {"first", world.first},
                {"size", world.size}};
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
