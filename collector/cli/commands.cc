#include "collector/cli/commands.h"

#include <sys/socket.h>
#include <unistd.h>

#include "collector/cli/find_broker.h"
#include "collector/cli/output.h"
#include "collector/gather/files/saved_dumps.h"
#include "collector/gather/live/observer.h"
#include "collector/report/collectives_report.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/page/html_report.h"
#include "collector/report/ping_report.h"
#include "collector/report/snapshot_folder.h"
#include "collector/report/stacks_report.h"
#include "collector/report/status_report.h"
#include "collector/report/text/stack_tree.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/naming.h"
#include "collector/watchdog/watchdog.h"
#include "collector/web/serve.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/dumps/dump_writer.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

int Deliver(Output& output, const std::string& report, const std::vector<Unanswered>& unanswered) {
  output.Write(report);
  output.Commit();
  return unanswered.empty() ? kExitNothingWrong : kExitSomeUnanswered;
}

// Hosts and pids are shown only for small groups.
RankDirectory DirectoryOfSmallGroups(LiveJob& job, const std::vector<StackGroup>& groups) {
  constexpr size_t kSmallGroup = 64;
  RankSet ranks;
  for (const StackGroup& group : groups) {
    if (group.ranks.size() <= kSmallGroup) ranks |= group.ranks;
  }
  try {
    return job.Directory(ranks);
  } catch (const Error&) {
    return {};  // The job has just ended, which makes its last stacks the more precious.
  }
}

StacksQuery StacksQueryOf(const Options& options) {
  return {.native = options.native, .all_threads = options.all_threads, .helpers = true};
}

int Deliver(Output& output, const std::string& report, const Diagnosis& diagnosis) {
  const int status = Deliver(output, report, diagnosis.unanswered);
  if (diagnosis.state == JobState::kUnknown) return kExitSomeUnanswered;
  return diagnosis.state > JobState::kUnknown ? kExitProblemFound : status;
}

int Deliver(Output& output, const Snapshot& snapshot, const Verdict& verdict,
            const Options& options, const StacksAnswer* stacks = nullptr) {
  Diagnosis diagnosis = InWords(snapshot, verdict, options.with_stacks);
  if (!options.world.empty()) NarrowTo(options.world, *verdict.facts, diagnosis);
  const auto explanation = options.explain ? std::optional(Explain(verdict)) : std::nullopt;
  return Deliver(output,
                 options.json
                     ? DiagnosisJson(diagnosis, stacks, explanation ? &*explanation : nullptr)
                     : DiagnosisText(diagnosis) + TracebackText(diagnosis) +
                           (explanation ? ExplanationText(*explanation) : ""),
                 diagnosis);
}

Audience& PageFor(const Options& options, const Address& broker) {
  return StartPage({broker, options.page, options.watch.output, options.watch.hang_after,
                    FromSeconds(options.timeout_seconds), options.json, options.launchers_job});
}

void SaveDumps(const std::string& folder, const std::vector<RankCollectives>& ranks) {
  for (const RankCollectives& rank : ranks) {
    Output file(fmt::format("{}/nccl_trace_rank_{}", folder, rank.rank));
    file.Write(WriteRecorderPickle(rank));
    file.Commit();
  }
  fmt::print(stderr, "{}: saved {} in {}\n", ProgramName(), Count(ranks.size(), "dump"),
             Printable(folder));
}

void PrintNotes(const std::vector<std::string>& notes) {
  constexpr size_t kMostNotes = 8;
  for (size_t i = 0; i < notes.size() && i < kMostNotes; ++i)
    fmt::print(stderr, "{}: {}\n", ProgramName(), Printable(notes[i]));
  if (notes.size() > kMostNotes)
    fmt::print(stderr, "{}: and {} like these\n", ProgramName(),
               Count(notes.size() - kMostNotes, "more note"));
}

}  // namespace

std::optional<RankSet> ChosenRanks(const Options& options) {
  return options.ranks ? std::optional(RankSet::Parse(*options.ranks)) : std::nullopt;
}

LiveJob Connect(const Options& options, bool every_world) {
  const std::optional<RankSet> ranks = ChosenRanks(options);
  Scope scope = ScopeOf(options.world, ranks);
  scope.others &= every_world;
  return {FindBroker(options.broker), ranks, FromSeconds(options.timeout_seconds), scope};
}

int ShowStatus(const Options& options) {
  Output output(options.output);
  LiveJob job = Connect(options);
  const JobStatus status = GatherStatus(job);
  return Deliver(output, (options.json ? StatusJson : StatusText)(status), status.unreachable);
}

int DiagnoseJob(const Options& options) {
  Output output(options.output);
  // The cause may lie in any world.
  LiveJob job(FindBroker(options.broker), {}, FromSeconds(options.timeout_seconds),
              {ScopeOf(options.world, {}).world, true});
  if (!options.save_folder.empty()) PrepareEmptyFolder(options.save_folder, "--save");
  // It watches for as long as it must to reach that limit.
  Monitor monitor({.hang_after = options.hang_after_seconds,
                   .patience = std::max(10.0, options.hang_after_seconds.value_or(0) + 2)});
  Observer observer(job, monitor, {.may_pause = options.native, .locals = options.watch.locals});
  observer.LookUntilSettled();
  const Snapshot& snapshot = observer.Seen();
  const Verdict& verdict = observer.LastVerdict();
  if (!options.save_folder.empty()) {
    if (snapshot.profiles.empty()) observer.AddProfiles(std::chrono::milliseconds(300));
    FillSnapshotFolder(options.save_folder, snapshot, InWords(snapshot, verdict));
  }
  if (!options.with_stacks) return Deliver(output, snapshot, verdict, options);
  const StacksAnswer stacks = job.Stacks(StacksQueryOf(options)).answers;
  const Naming naming(snapshot.worlds);
  if (!options.json)
    output.Write(StackTree(stacks, DirectoryOfSmallGroups(job, stacks.groups), options.full) +
                 "\n");
  return Deliver(output, snapshot, verdict, options, &stacks);
}

int WatchJob(const Options& options) {
  WatchOptions watch{
      FindBroker(options.broker), options.watch, options.json,   options.launchers_job,
      options.took_over_ns,       nullptr,       ForgetPageToken};
  if (options.page_only) watch.page_only_timeout = FromSeconds(options.timeout_seconds);
  if (options.page.http != kNoPage) {
    try {
      watch.audience = &PageFor(options, watch.broker);
    } catch (const Error& error) {
      if (options.page_only) throw;
      Warn(error.what());  // The job is watched all the same.
    }
    send(STDIN_FILENO, "+", 1, MSG_DONTWAIT | MSG_NOSIGNAL);  // hangscope_start() waits for this.
  }
  const int status = Watch(watch) ? kExitProblemFound : kExitNothingWrong;
  if (watch.audience != nullptr) _exit(status);  // Nothing is destroyed under the page's threads.
  return status;
}

int ServeJob(const Options& options) {
  const Address broker = FindBroker(options.broker);
  Watch({.broker = broker,
         .settings = options.watch,
         .audience = &PageFor(options, broker),
         .page_only_timeout = FromSeconds(options.timeout_seconds)});
  return kExitNothingWrong;
}

int AnalyzeDumps(const Options& options) {
  Output output(options.output);
  const auto [snapshot, inputs, notes] = LoadEvidence(options.paths);
  output.Spare(inputs);
  PrintNotes(notes);
  if (options.json || !options.output.ends_with(".html"))
    return Deliver(output, snapshot, Judge(snapshot), options);
  const Diagnosis diagnosis = Diagnose(snapshot);
  return Deliver(output, HtmlReport(snapshot, diagnosis), diagnosis);
}

int RequestStacks(const Options& options) {
  Output output(options.output);
  LiveJob job = Connect(options, true);
  const bool folded = options.format == "folded";
  const auto [stacks, unanswered] = job.Stacks(StacksQueryOf(options));
  const Naming naming(job.Numbering());
  if (folded) fmt::print(stderr, "{}", UnansweredText(unanswered));
  const std::string report =
      options.json || options.format == "json" ? StacksJson(stacks, unanswered)
      : folded                                 ? StacksFolded(stacks)
               : StackTree(stacks, DirectoryOfSmallGroups(job, stacks.groups), options.full) +
                     UnansweredText(unanswered);
  return Deliver(output, report, unanswered);
}

int RequestCollectives(const Options& options) {
  constexpr size_t kRecentRows = 3;
  Output output(options.output);
  const bool saving = !options.save_folder.empty();
  if (saving) PrepareEmptyFolder(options.save_folder, "--save");
  const auto [ranks, unanswered] =
      Connect(options).Collectives({options.only_active && !saving ? 1U : 0U, options.call_sites});
  if (saving) SaveDumps(options.save_folder, ranks);
  std::vector<GroupTable> tables = Tabulate(ranks);
  if (options.only_active) {
    KeepRecentRows(tables, 0);
  } else if (!options.all && !options.json) {
    KeepRecentRows(tables, kRecentRows);
  }
  return Deliver(output,
                 options.json ? CollectivesJson(tables, unanswered, ranks)
                              : CollectivesText(tables, unanswered, options.all, ranks),
                 unanswered);
}

int RequestPing(const Options& options) {
  Output output(options.output);
  const auto pings = Connect(options).Ping();
  return Deliver(output, (options.json ? PingJson : PingText)(pings), pings.unanswered);
}

}  // namespace hangscope
