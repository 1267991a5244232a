#include "collector/analysis/verdict/attribution.h"

#include <fmt/core.h>

#include <algorithm>

namespace hangscope {
namespace {

constexpr Attribution kBug{Domain::kCode, Action::kFix};
constexpr Attribution kWorthARetry{Domain::kUnknown, Action::kRestart};

Attribution OfExceptions(const std::vector<Exception>& exceptions) {
  return AttributionOf(exceptions).value_or(AreOfCommunication(exceptions) ? kWorthARetry : kBug);
}

Attribution OfEnding(const Ending& ending, const RankDetails* details) {
  const auto ran_short = [&](std::initializer_list<Gauge::Kind> kinds) {
    return details != nullptr && std::ranges::any_of(details->gauges, [&](const Gauge& gauge) {
             return std::ranges::count(kinds, gauge.kind) > 0 &&
                    (gauge.NearlyFull() || (gauge.kind == Gauge::kOwnMemory && gauge.Grew()));
           });
  };
  if (!ending.exceptions.empty()) {
    Attribution found = OfExceptions(ending.exceptions);
    if (found.domain == Domain::kResources &&
        ran_short({Gauge::kMemory, Gauge::kSharedMemory, Gauge::kDisk}))
      found.action = Action::kFix;
    return found;
  }
  if (ending.out_of_memory ||
      (ending.signal == SIGKILL && ran_short({Gauge::kOwnMemory, Gauge::kMemory})) ||
      (ending.signal == SIGBUS && ran_short({Gauge::kSharedMemory})))
    return {Domain::kResources, Action::kFix};
  return ending.signal == 0 ? Attribution() : kWorthARetry;
}

struct Attributor {
  Attribution operator()(const FailureDetail& detail) const {
    if (detail.cause == FailureDetail::kLeft) {
      const RankDetails* its = facts.DetailsOf(detail.first);
      return finding.culprits.empty()
                 ? Attribution()
                 : OfExceptions(LastExceptionIn(its == nullptr ? "" : its->traceback));
    }
    const Ending& ending = *facts[detail.first].placed->info.ending;
    return detail.cause == FailureDetail::kUnseen ? Attribution()
                                                  : OfEnding(ending, facts.DetailsOf(detail.first));
  }
  Attribution operator()(const RaisedDetail&) const {
    return OfExceptions(facts.raised.at(finding.Implicated().First()).raising->exceptions);
  }
  Attribution operator()(const LogDetail& detail) const {
    if (detail.stray != nullptr) return OfEnding(detail.stray->ending, nullptr);
    if (detail.host == nullptr)
      return facts.log->cancellation->reason.empty()
                 ? Attribution()
                 : Attribution{Domain::kScheduler, Action::kRestart};
    if (detail.host->kind == HostTrouble::kOutOfMemory) return {Domain::kResources, Action::kFix};
    return {detail.host->kind == HostTrouble::kPortDown ? Domain::kNetwork : Domain::kHardware,
            facts.log->hosts.size() == 1 ? Action::kReplaceHost : Action::kRestart};
  }
  Attribution operator()(const DeviceDetail& detail) const {
    return {detail.faults.front()->gpu != nullptr ? Domain::kHardware : Domain::kNetwork,
            Action::kReplaceHost};
  }
  // A missing dump says nothing of its host.
  Attribution operator()(const SilenceDetail& detail) const {
    if (!facts.live || finding.culprits.empty()) return {};
    return {detail.cut_off ? Domain::kNetwork : Domain::kHardware, Action::kReplaceHost};
  }
  Attribution operator()(const StragglerDetail& detail) const {
    return Overlap(finding.Implicated(), facts.throttled) ||
                   detail.basis == StragglerDetail::kByClock
               ? Attribution{Domain::kHardware}
               : Attribution();
  }
  Attribution operator()(const SlowdownDetail& detail) const {
    return {detail.cause >= SlowdownDetail::kNeighbour ? Domain::kResources : Domain::kUnknown};
  }
  Attribution operator()(const StageDetail&) const { return {Domain::kCode}; }
  Attribution operator()(const UnevenDetail& detail) const {
    return {detail.collecting > 0 ? Domain::kCode : Domain::kData};
  }
  Attribution operator()(const MismatchDetail&) const { return kBug; }
  Attribution operator()(const GroupOrderDetail&) const { return kBug; }
  Attribution operator()(const CycleDetail&) const {
    return finding.progressing ? Attribution() : kBug;
  }
  Attribution operator()(const ResourceDetail&) const {
    return finding.culprits.empty() ? Attribution() : kBug;
  }
  Attribution operator()(const RequestDetail&) const { return (*this)(std::monostate()); }
  Attribution operator()(std::monostate) const {
    if (finding.kind == Kind::kStalled)
      return finding.state >= JobState::kHung && facts.recorded ? kWorthARetry : Attribution();
    const CloseUp* close_up =
        finding.culprits.empty() ? nullptr : facts.CloseUpOf(finding.culprits.First());
    if (close_up == nullptr || finding.progressing) return {};
    for (const ThreadState& state : close_up->Last().states) {
      if (state.state == kDiskWait) return {Domain::kResources, Action::kRestart};
      if (state.target.kind == Resource::kSocket && state.target.port != 0)
        return {Domain::kNetwork, Action::kRestart};
    }
    return close_up->blocked_for_good ? kBug : Attribution();
  }

  const Facts& facts;
  const Finding& finding;
};

}  // namespace

Attribution Attribute(const Facts& facts, const Finding& finding) {
  Attribution found = std::visit(Attributor{facts, finding}, finding.detail);
  // A host is condemned only where the evidence names it.
  const bool named = !finding.culprits.empty() || std::holds_alternative<LogDetail>(finding.detail);
  if (found.action == Action::kReplaceHost && !named) found.action = Action::kRestart;
  // Hosts do not all break at once: it is more likely the image, or the driver that it asks for.
  if (found.action == Action::kReplaceHost &&
      std::holds_alternative<FailureDetail>(finding.detail) && finding.culprits.size() > 1 &&
      2 * finding.culprits.size() > facts.all_ranks.size())
    found = {};
  if (facts.repeats && finding.kind == Kind::kExited && found.action != Action::kReplaceHost)
    found = {found.domain == Domain::kUnknown ? Domain::kCode : found.domain, Action::kFix};
  return found;
}

std::string SignatureOfDeath(const Verdict& verdict) {
  const auto* detail = verdict.findings.empty()
                           ? nullptr
                           : std::get_if<FailureDetail>(&verdict.findings.front().detail);
  if (detail == nullptr || detail->cause != FailureDetail::kOwn) return "";
  const RankFacts& its = (*verdict.facts)[detail->first];
  const std::vector<Entry> entries = verdict.facts->EntriesOf(its);
  if (entries.empty()) return "";
  // A job that resumes counts its collectives anew, and its steps on.
  const bool reports = its.activity != nullptr && its.activity->step > 0;
  const Ending& ending = *its.placed->info.ending;
  const Frame line = its.place->line.value_or(Frame());
  return fmt::format("{} {} {} {}:{} {}", ending.signal,
                     ending.exceptions.empty() ? ending.exit_code : 0,
                     ending.exceptions.empty() ? "" : ending.exceptions.back().type, line.file,
                     line.line, reports ? its.activity->step : entries.back().Sequence());
}

}  // namespace hangscope
