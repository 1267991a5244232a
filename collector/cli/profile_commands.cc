// `request profile` and `merge`.
#include "collector/cli/commands.h"
#include "collector/cli/output.h"
#include "collector/cli/progress_bar.h"
#include "collector/gather/live/live_job.h"
#include "collector/report/profile_report.h"
#include "collector/report/words/naming.h"
#include "collector/watchdog/dated_names.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

std::string TimestampedTraceName() {
  return MakeUnderFreeName("trace-" + TimeStamp(), ".json.gz", [](const auto&) {});
}

// Opens the outputs first, so that no profile is taken that could not be saved.
class TraceDelivery {
 public:
  explicit TraceDelivery(const Options& options)
      : options_(options),
        path_(options.output.empty() ? TimestampedTraceName() : options.output),
        file_(path_) {
    if (!options.per_rank_folder.empty()) PrepareEmptyFolder(options.per_rank_folder, "--per-rank");
  }

  int Deliver(const ClusterProfile& profile, ProfileReport report) {
    const Naming naming(report.diagnosis.worlds);
    file_.Spare(report.files.inputs);
    report.path = path_;
    report.per_rank_folder = options_.per_rank_folder;
    report.ranks_in_trace =
        profile.Choose(report.diagnosis.Implicated(),
                       options_.max_megabytes ? static_cast<size_t>(1e6 * *options_.max_megabytes)
                                              : kMostTraceBytes);
    if (!report.ranks_in_trace.empty()) Write(profile, report.ranks_in_trace, file_);
    if (!report.per_rank_folder.empty()) {
      for (const Rank rank : report.summary.ranks.ToVector()) {
        const std::string world = Naming::Shown({rank}).empty() ? WorldName(rank) + "_" : "";
        Output own(
            fmt::format("{}/{}rank_{}.json.gz", report.per_rank_folder, world, OwnRank(rank)));
        Write(profile, {rank}, own);
      }
    }
    const bool trace_on_stdout = path_ == "-" || path_ == "/dev/stdout";
    fmt::print(trace_on_stdout ? stderr : stdout, "{}",
               (options_.json ? ProfileJson : ProfileText)(report));
    return report.diagnosis.unanswered.empty() && !report.files.lacking ? kExitNothingWrong
                                                                        : kExitSomeUnanswered;
  }

 private:
  static void Write(const ClusterProfile& profile, const RankSet& ranks, Output& file) {
    profile.Write(ranks, [&](std::string_view text) { file.Write(text); });
    file.Commit();
  }

  const Options& options_;
  const std::string path_;
  Output file_;
};

ProfileReport TakeWithProgress(const Options& options, ClusterProfile& profile) {
  LiveJob job = Connect(options, true);
  ProfileQuery query = options.profile;
  query.duration_ns = Nanoseconds(FromSeconds(options.duration_seconds));
  if (query.torch && !options.timeout_given) job.SetTimeout(TimeToExport(query));
  const ProgressBar bar;
  return TakeProfile(job, query, profile, [&](double fraction, size_t received) {
    bar.Draw(fraction, fraction < 1 ? "sampling" : Count(received, "rank") + " received");
  });
}

}  // namespace

int RequestProfile(const Options& options) {
  TraceDelivery delivery(options);
  ClusterProfile profile;
  return delivery.Deliver(profile, TakeWithProgress(options, profile));
}

int MergeTraces(const Options& options) {
  TraceDelivery delivery(options);
  ClusterProfile profile;
  TraceFiles files = AddTraceFiles(options.paths, ChosenRanks(options), profile);
  ProfileReport report = Conclude(profile);
  report.whole_job = std::ssize(report.summary.ranks) >= files.world_size;
  report.files = std::move(files);
  return delivery.Deliver(profile, std::move(report));
}

}  // namespace hangscope
