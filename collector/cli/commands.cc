#include "collector/cli/commands.h"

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
#include "collector/watchdog/watchdog.h"
#include "collector/web/serve.h"
#include "schemas/base/error.h"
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
  return diagnosis.state > JobState::kUnknown ? kExitProblemFound : status;
}

int Deliver(Output& output, const Diagnosis& diagnosis, bool json,
            const StacksAnswer* stacks = nullptr) {
  return Deliver(output, json ? DiagnosisJson(diagnosis, stacks) : DiagnosisText(diagnosis),
                 diagnosis);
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

LiveJob Connect(const Options& options) {
  const std::optional<RankSet> ranks = ChosenRanks(options);
  return {FindBroker(options.broker), ranks, FromSeconds(options.timeout_seconds)};
}

int ShowStatus(const Options& options) {
  Output output(options.output);
  LiveJob job = Connect(options);
  const JobStatus status = GatherStatus(job);
  return Deliver(output, (options.json ? StatusJson : StatusText)(status), status.unreachable);
}

int DiagnoseJob(const Options& options) {
  Output output(options.output);
  LiveJob job = Connect(options);
  if (!options.save_folder.empty()) PrepareEmptyFolder(options.save_folder, "--save");
  Observer observer(job, false, options.native);
  observer.Seen().hang_after_seconds = options.hang_after_seconds;
  observer.LookUntilSure();
  if (!options.save_folder.empty()) {
    if (observer.Seen().profiles.empty()) observer.AddProfiles(std::chrono::milliseconds(300));
    FillSnapshotFolder(options.save_folder, observer.Seen(), observer.Verdict());
  }
  const Diagnosis& diagnosis = observer.Verdict();
  if (!options.with_stacks) return Deliver(output, diagnosis, options.json);
  const StacksAnswer stacks = job.Stacks(StacksQueryOf(options)).answers;
  if (!options.json)
    output.Write(StackTree(stacks, DirectoryOfSmallGroups(job, stacks.groups), options.full) +
                 "\n");
  return Deliver(output, diagnosis, options.json, &stacks);
}

int WatchJob(const Options& options) {
  const bool incident = Watch({FindBroker(options.broker), options.watch, options.json,
                               options.launchers_job, options.took_over_ns});
  return incident ? kExitProblemFound : kExitNothingWrong;
}

int ServeJob(const Options& options) {
  Serve({FindBroker(options.broker), options.page, options.watch.output, options.hang_after_seconds,
         FromSeconds(options.timeout_seconds), options.json, options.launchers_job});
}

int AnalyzeDumps(const Options& options) {
  Output output(options.output);
  const auto [snapshot, inputs, notes] = LoadEvidence(options.paths);
  output.Spare(inputs);
  PrintNotes(notes);
  const Diagnosis diagnosis = Diagnose(snapshot);
  if (options.json || !options.output.ends_with(".html"))
    return Deliver(output, diagnosis, options.json);
  return Deliver(output, HtmlReport(snapshot, diagnosis), diagnosis);
}

int RequestStacks(const Options& options) {
  Output output(options.output);
  LiveJob job = Connect(options);
  const bool folded = options.format == "folded";
  const auto [stacks, unanswered] = job.Stacks(StacksQueryOf(options));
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
  std::vector<GroupSummary> tables = SummariseGroups(ranks);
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
