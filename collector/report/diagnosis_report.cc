#include "collector/report/diagnosis_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/report/json.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostFindings = 3;
constexpr size_t kMostLinks = 4;

std::string Headline(const Diagnosis& diagnosis) {
  std::string state(NameOf(diagnosis.state));
  for (char& letter : state) letter = static_cast<char>(std::toupper(letter));
  double seconds = 0;
  for (const WordedFinding& finding : diagnosis.findings)
    seconds = std::max(seconds, finding.seconds);
  const bool lasting = diagnosis.state == JobState::kHung || diagnosis.state == JobState::kSlow;
  return lasting && seconds > 0 ? fmt::format("{} for {}.", state, DescribeSeconds(seconds))
                                : state + ".";
}

void AddSource(const WordedFinding& finding, const Frame& line, const std::string& indent,
               TextTable& table) {
  if (const std::string text = SourceOf(finding, line); !text.empty())
    table.Add({"", indent + "> " + text});
}

// The innermost frames, and then the user's own line if it is not among them.
void AddThread(const WordedFinding& finding, const AwaitedThread& other, TextTable& table) {
  constexpr size_t kFrames = 3;
  const StackGroup& thread = other.thread;
  std::string heading = DescribeThread(thread);
  for (const ThreadState& state : thread.states) heading += ", " + Describe(state);
  table.Add({std::string(HowWaitedOn(other)),
             heading + (thread.holding_gil.empty() ? "" : ", with the GIL")});
  size_t shown = 0;
  for (; shown < thread.frames.size() && shown < kFrames && thread.frames[shown] != other.line;
       ++shown)
    table.Add({"", "  " + Describe(thread.frames[shown])});
  if (!other.line) return;
  table.Add({"", (thread.frames[shown] == other.line ? "  " : "  ... ") + Describe(*other.line)});
  if (other.line != finding.where) AddSource(finding, *other.line, "  ", table);
}

void AddBranching(const WordedFinding& finding, const Branching& branching, TextTable& table) {
  table.Add({"parted", Describe(branching)});
  const bool one_line = branching.odd.line == branching.usual.line;
  for (const Branching::Side* side : {&branching.odd, &branching.usual}) {
    if (side->line == finding.where || (one_line && side == &branching.usual)) continue;
    const std::string text = SourceOf(finding, side->line);
    table.Add({"", fmt::format("{} at {}{}", one_line ? "both" : Label(side->rank),
                               Describe(side->line), text.empty() ? "" : " > " + text)});
  }
}

std::string Details(const WordedFinding& finding) {
  TextTable table;
  if (finding.where) {
    // In a tie, the place is that of the side that has changed.
    const bool one_side =
        finding.culprits.empty() && finding.kind == Kind::kMismatch && finding.branching;
    const RankSet there = one_side ? RankSet{finding.branching->odd.rank} : finding.there;
    table.Add({there.empty() ? "at" : Label(there),
               Describe(*finding.where) + (finding.doing.empty() ? "" : ", " + finding.doing)});
    AddSource(finding, *finding.where, "", table);
  }
  for (const AwaitedThread& other : finding.waits_on) AddThread(finding, other, table);
  if (finding.branching) AddBranching(finding, *finding.branching, table);
  for (const Difference& one : finding.differences)
    table.Add({&one == finding.differences.data() ? "differs" : "", Describe(one)});
  if (const auto& divergence = finding.first_divergence) {
    table.Add(
        {"began at", fmt::format("#{}, where {}", divergence->sequence, Describe(*divergence))});
  }
  if (!finding.suspects.empty())
    table.Add({"suspects", Label(finding.suspects) + "; the evidence does not decide"});
  RankSet further = finding.waiting;
  for (size_t i = 0; i < finding.chain.size() && i < kMostLinks; ++i) {
    const auto& [ranks, wait_for] = finding.chain[i];
    further = further - ranks;
    table.Add({Label(ranks), fmt::format("{} {}", Verb(ranks, "waits", "wait"),
                                         wait_for.empty() ? "in it" : "for " + Label(wait_for))});
  }
  if (!further.empty())
    table.Add({Label(further), fmt::format("{} behind those", Verb(further, "waits", "wait"))});
  for (const std::string& line : finding.evidence)
    table.Add({&line == finding.evidence.data() ? "evidence" : "", line});
  for (const Quote& quote : finding.quotes)
    table.Add({&quote == finding.quotes.data() ? "log" : "",
               fmt::format("{}:{}: {}", quote.file, quote.line, quote.text)});
  // Only of a death, since a hang's next step says more.
  if (const auto [domain, action] = finding.attribution;
      finding.state == JobState::kFailed && action != Action::kUnknown)
    table.Add(
        {"action",
         fmt::format("{}{}", NameOf(action),
                     domain == Domain::kUnknown ? "" : fmt::format(" ({})", NameOf(domain)))});
  if (finding.step && !IsOfPace(finding.kind)) table.Add({"when", Describe(*finding.step)});
  table.Add({"next", finding.next_step});
  return table.Render("  ");
}

Json ExplanationJson(const Explanation& explanation) {
  Json facts = Json::object();
  for (const auto& [name, ranks] : explanation.facts) facts[std::string(name)] = ToJson(ranks);
  const auto case_json = [](const Explanation::Case& one) {
    Json checks = Json::object();
    for (const Explanation::Answer& answer : one.answers)
      checks[std::string(answer.check)] = answer.answer;
    return Json{{"kind", one.kind},
                {"accused", ToJson(one.accused)},
                {"outcome", one.outcome},
                {"why", one.why},
                {"checks", checks}};
  };
  return {{"facts", facts},
          {"waits", explanation.waits},
          {"claims", JsonArray(explanation.cases, case_json)}};
}

}  // namespace

Json FindingJson(const WordedFinding& finding) {
  const auto link_json = [](const WaitLink& link) {
    return Json{{"ranks", ToJson(link.ranks)},
                {"wait_for", ToJson(link.wait_for)},
                {"who", Label(link.ranks)},
                {"for_whom", link.wait_for.empty() ? "" : Label(link.wait_for)}};
  };
  const auto process_json = [](const NamedProcess& one) {
    return Json{{"role", NameOf(one.role)},
                {"world", one.world},
                {"rank", one.role == Role::kRank ? Json(one.rank) : Json()},
                {"host", one.host},
                {"pid", one.pid == 0 ? Json() : Json(one.pid)},
                {"name", one.name},
                {"blame", one.culprit ? "culprit" : "suspect"}};
  };
  Json divergence;
  if (const auto& found = finding.first_divergence) {
    divergence = ToJson(found->culprit);
    divergence.update({{"group", Describe(found->group)},
                       {"sequence", found->sequence},
                       {"peers", ToJson(found->peers)}});
  }
  const auto side_json = [](const Branching::Side& side) {
    return Json{{"rank", OwnRank(side.rank)},
                {"line", ToJson(side.line)},
                {"in", side.called ? ToJson(*side.called) : Json()}};
  };
  const auto source_json = [](const SourceLine& line) {
    Json json = ToJson(line.frame);
    json["text"] = line.text;
    return json;
  };
  const auto difference_json = [](const Difference& one) {
    return Json{{"name", one.name},
                {"value", one.value},
                {"peers_value", one.peers_value},
                {"peers", ToJson(one.peers)}};
  };
  const auto& branching = finding.branching;
  return {
      {"kind", NameOf(finding.kind)},
      {"domain", NameOf(finding.attribution.domain)},
      {"action", NameOf(finding.attribution.action)},
      {"culprits", ToJson(finding.culprits)},
      {"suspects", ToJson(finding.suspects)},
      {"processes", JsonArray(finding.processes, process_json)},
      {"waiting", ToJson(finding.waiting)},
      {"followers", ToJson(finding.followers)},
      {"summary", finding.summary},
      {"where", finding.where ? ToJson(*finding.where) : Json()},
      {"doing", finding.where ? finding.doing : ""},
      {"waits_on", JsonArray(finding.waits_on,
                             [](const AwaitedThread& other) { return GroupJson(other.thread); })},
      {"parted", branching ? Json{side_json(branching->odd), side_json(branching->usual)} : Json()},
      {"source", JsonArray(finding.source, source_json)},
      {"differences", JsonArray(finding.differences, difference_json)},
      {"first_divergence", divergence},
      {"seconds", finding.seconds > 0 ? Json(finding.seconds) : Json()},
      {"chain", JsonArray(finding.chain, link_json)},
      {"evidence", finding.evidence},
      {"traceback", finding.traceback},
      {"quotes",
       JsonArray(finding.quotes,
                 [](const Quote& one) {
                   return Json{{"file", one.file}, {"line", one.line}, {"text", one.text}};
                 })},
      {"step", finding.step ? Json(finding.step->step) : Json()},
      {"price", finding.price > 0 ? Json(finding.price) : Json()},
      {"lost_seconds_per_step", finding.lost_seconds > 0 ? Json(finding.lost_seconds) : Json()},
      {"slowdown", finding.slowdown ? ToJson(*finding.slowdown) : Json()},
      {"stage_ranks", ToJson(finding.kind == Kind::kHeavyStage ? finding.there : RankSet())},
      {"next_step", finding.next_step}};
}

std::string DiagnosisLine(const Diagnosis& diagnosis) {
  if (diagnosis.findings.empty()) return Headline(diagnosis) + " " + diagnosis.summary;
  const WordedFinding& finding = diagnosis.findings.front();
  return Printable(Headline(diagnosis) + " " + finding.summary +
                   (finding.where ? " In " + Describe(*finding.where) + "." : ""));
}

std::string DiagnosisText(const Diagnosis& diagnosis) {
  const Naming naming(diagnosis.worlds);
  std::string text = Headline(diagnosis) + " ";
  if (!diagnosis.summary.empty())
    text += diagnosis.summary + (diagnosis.findings.empty() ? "\n" : "\n\nSo far: ");
  if (diagnosis.findings.empty() && diagnosis.step)
    text += fmt::format("  when  {}\n", Describe(*diagnosis.step));
  for (size_t i = 0; i < diagnosis.findings.size() && i < kMostFindings; ++i) {
    text += (i == 0 ? "" : "\nAlso: ") + Printable(diagnosis.findings[i].summary) + "\n" +
            Details(diagnosis.findings[i]);
  }
  if (diagnosis.findings.size() > kMostFindings) {
    RankSet rest;
    for (size_t i = kMostFindings; i < diagnosis.findings.size(); ++i)
      rest |= diagnosis.findings[i].Implicated();
    text +=
        fmt::format("\nAnd {}, about {}; --json has them all.\n",
                    Count(diagnosis.findings.size() - kMostFindings, "more finding"), Label(rest));
  }
  return text + UnansweredText(diagnosis.unanswered);
}

std::string TracebackText(const Diagnosis& diagnosis) {
  if (diagnosis.findings.empty() || diagnosis.findings.front().traceback.empty()) return "";
  std::string text = "\n";
  for (const std::string_view line : Split(Trim(diagnosis.findings.front().traceback), '\n'))
    text += Printable(line) + "\n";
  return text;
}

std::string DiagnosisJson(const Diagnosis& diagnosis, const StacksAnswer* stacks,
                          const Explanation* explanation) {
  const Naming naming(diagnosis.worlds);
  const bool explained = !diagnosis.summary.empty() || diagnosis.findings.empty();
  Json json = {
      {"state", NameOf(diagnosis.state)},
      {"summary", explained ? diagnosis.summary : diagnosis.findings.front().summary},
      {"world", diagnosis.worlds.empty() ? "" : diagnosis.worlds.front().name},
      {"step", diagnosis.step ? Json(diagnosis.step->step) : Json()},
      {"step_seconds",
       diagnosis.step && diagnosis.step->seconds > 0 ? Json(diagnosis.step->seconds) : Json()},
      {"findings", JsonArray(diagnosis.findings, FindingJson)},
      {"unanswered", ToJson(diagnosis.unanswered)}};
  if (stacks != nullptr) json.update(StacksByWorld(*stacks));
  if (explanation != nullptr) json["explanation"] = ExplanationJson(*explanation);
  return Serialise(json);
}

std::string ExplanationText(const Explanation& explanation) {
  constexpr size_t kMostShown = 12;
  const Naming naming(explanation.worlds);
  const auto rest = [&](size_t count, std::string_view what) {
    return count > kMostShown ? fmt::format("--json has {}.\n", Count(count - kMostShown, what))
                              : "";
  };
  TextTable facts;
  for (const auto& [name, ranks] : explanation.facts) facts.Add({std::string(name), Label(ranks)});
  for (size_t i = 0; i < explanation.waits.size() && i < kMostShown; ++i)
    facts.Add({i == 0 ? "waits" : "", explanation.waits[i]});
  std::string text = "\nFacts\n" + facts.Render("  ") + rest(explanation.waits.size(), "more wait");
  if (explanation.cases.empty()) text += "\nNo rule has made a claim.\n";
  for (size_t i = 0; i < explanation.cases.size() && i < kMostShown; ++i) {
    const Explanation::Case& one = explanation.cases[i];
    TextTable checks;
    for (const auto& [check, answer, question, settled_by] : one.answers) {
      checks.Add({std::string(answer), std::string(check),
                  fmt::format("{}{}", question,
                              settled_by.empty() ? "" : fmt::format(" It needs {}.", settled_by))});
    }
    text += fmt::format("\nClaim: {}, against {}: {} {}\n{}", one.kind,
                        one.accused.empty() ? "no rank" : Label(one.accused), one.outcome, one.why,
                        checks.Render("  "));
  }
  return text + rest(explanation.cases.size(), "more claim");
}

}  // namespace hangscope
