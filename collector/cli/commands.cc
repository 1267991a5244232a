#include "collector/cli/commands.h"

#include <ctime>
#include <filesystem>

#include "collector/cli/find_broker.h"
#include "collector/cli/output.h"
#include "collector/cli/progress_bar.h"
#include "collector/gather/observer.h"
#include "collector/gather/saved_dumps.h"
#include "collector/gather/saved_snapshot.h"
#include "collector/report/collectives_report.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/ping_report.h"
#include "collector/report/profile_report.h"
#include "collector/report/snapshot_folder.h"
#include "collector/report/stack_tree.h"
#include "collector/report/stacks_report.h"
#include "collector/report/status_report.h"
#include "collector/report/text_table.h"
#include "collector/trace/chrome_trace.h"
#include "collector/watchdog/watchdog.h"
#include "schemas/command_line.h"
#include "schemas/dumps/dump_writer.h"
#include "schemas/error.h"

namespace hangscope {
namespace {

LiveJob Connect(const Options& options) {
  std::optional<RankSet> ranks;
  if (options.ranks) ranks = RankSet::Parse(*options.ranks);
  return {FindBroker(options.broker), ranks, FromSeconds(options.timeout_seconds)};
}

int Deliver(Output& output, const std::string& report, const std::vector<Unanswered>& unanswered) {
  output.Write(report);
  output.Commit();
  return unanswered.empty() ? kExitNothingWrong : kExitSomeUnanswered;
}

// Hosts and pids are shown only for small groups, so a large job's roster is not fetched whole.
RankDirectory DirectoryOfSmallGroups(LiveJob& job, const std::vector<StackGroup>& groups) {
  constexpr size_t kSmallGroup = 64;
  RankSet ranks;
  for (const StackGroup& group : groups) {
    if (group.ranks.size() <= kSmallGroup) ranks |= group.ranks;
  }
  try {
    return DirectoryOf(job.RosterOf(ranks));
  } catch (const Error&) {
    return {};  // The job has just ended, which makes its last stacks the more precious.
  }
}

StacksQuery StacksQueryOf(const Options& options) {
  return {.native = options.native, .all_threads = options.all_threads, .helpers = true};
}

int Deliver(Output& output, const Diagnosis& diagnosis, bool json,
            const StacksAnswer* stacks = nullptr) {
  const int status =
      Deliver(output, json ? DiagnosisJson(diagnosis, stacks) : DiagnosisText(diagnosis),
              diagnosis.unanswered);
  return diagnosis.state > JobState::kUnknown ? kExitProblemFound : status;
}

// Dumps from two moments in one folder would be analysed as one, and a snapshot would be lost.
void PrepareEmptyFolder(const std::string& folder) {
  std::error_code problem;
  std::filesystem::create_directories(folder, problem);
  if (problem)
    throw Error("cannot create {} ({}): choose another folder with --save", folder,
                problem.message());
  if (!std::filesystem::is_empty(folder))
    throw Error("{} is not empty: choose a new folder with --save", folder);
}

void SaveDumps(const std::string& folder, const std::vector<RankCollectives>& ranks) {
  for (const RankCollectives& rank : ranks) {
    Output file(fmt::format("{}/nccl_trace_rank_{}", folder, rank.rank));
    file.Write(WriteRecorderPickle(rank));
    file.Commit();
  }
  fmt::print(stderr, "collector: saved {} in {}\n", Count(ranks.size(), "dump"), Printable(folder));
}

std::string TimestampedTraceName() {
  const time_t now = time(nullptr);
  char name[64];
  return {name, strftime(name, sizeof(name), "trace-%Y%m%d-%H%M%S.json.gz", localtime(&now))};
}

}  // namespace

int ShowStatus(const Options& options) {
  Output output(options.output);
  LiveJob job = Connect(options);
  const RosterPage roster = job.Roster();
  const auto render = options.json ? StatusJson : StatusText;
  return Deliver(output, render(roster, job.Broker().ToString()), roster.unreachable);
}

int DiagnoseJob(const Options& options) {
  Output output(options.output);
  LiveJob job = Connect(options);
  if (!options.save_folder.empty()) PrepareEmptyFolder(options.save_folder);
  Observer observer(job, false);
  observer.Seen().hang_after_seconds = options.hang_after_seconds;
  observer.LookUntilSure();
  if (!options.save_folder.empty()) {
    if (observer.Seen().profiles.empty()) observer.AddProfiles(std::chrono::milliseconds(300));
    SaveSnapshotFolder(std::filesystem::canonical(options.save_folder), observer.Seen(),
                       observer.Verdict());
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
  const bool incident =
      Watch({FindBroker(options.broker), options.watch, options.json, options.launchers_job});
  return incident ? kExitProblemFound : kExitNothingWrong;
}

int AnalyzeDumps(const Options& options) {
  Output output(options.output);
  std::optional<Snapshot> snapshot = LoadSnapshot(options.paths);
  if (!snapshot) snapshot = LoadDumps(options.paths);
  return Deliver(output, Diagnose(*snapshot), options.json);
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
  if (saving) PrepareEmptyFolder(options.save_folder);
  const auto [ranks, unanswered] =
      Connect(options).Collectives({options.only_active && !saving ? 1U : 0U, options.call_sites});
  if (saving) SaveDumps(options.save_folder, ranks);
  std::vector<GroupTable> tables = BuildCollectiveTable(ranks);
  if (options.only_active) {
    KeepRecentRows(tables, 0);
  } else if (!options.all && !options.json) {
    KeepRecentRows(tables, kRecentRows);
  }
  return Deliver(output,
                 options.json ? CollectivesJson(tables, unanswered)
                              : CollectivesText(tables, unanswered, options.all),
                 unanswered);
}

int RequestProfile(const Options& options) {
  ProfileSummary summary{.path = options.output.empty() ? TimestampedTraceName() : options.output};
  Output file(summary.path);
  LiveJob job = Connect(options);
  summary.window = job.PlanProfile(FromSeconds(options.duration_seconds), options.rate_hz);
  ChromeTrace trace([&](std::string_view text) { file.Write(text); }, summary.window.start_ns);
  {
    const ProgressBar bar;
    const auto on_rank = [&](const RankProfile& profile) {
      trace.Add(profile);
      summary.Add(profile);
    };
    summary.unanswered = job.Profile(summary.window, on_rank, [&](double fraction) {
      bar.Draw(fraction,
               fraction < 1 ? "sampling" : Count(summary.ranks.size(), "rank") + " received");
    });
  }
  trace.Finish();
  if (!summary.ranks.empty()) file.Commit();
  const bool trace_on_stdout = summary.path == "-" || summary.path == "/dev/stdout";
  fmt::print(trace_on_stdout ? stderr : stdout, "{}",
             (options.json ? ProfileJson : ProfileText)(summary));
  return summary.unanswered.empty() ? kExitNothingWrong : kExitSomeUnanswered;
}

int RequestPing(const Options& options) {
  Output output(options.output);
  const auto pings = Connect(options).Ping();
  return Deliver(output, (options.json ? PingJson : PingText)(pings), pings.unanswered);
}

}  // namespace hangscope
