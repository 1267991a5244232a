// `collector`: the command line.
#include <CLI/CLI.hpp>

#include "collector/cli/commands.h"
#include "schemas/flags/command_line.h"
#include "schemas/payloads/profile.h"

namespace hangscope {
namespace {

using Command = int (*)(const Options&);

class CommandLine {
 public:
  CommandLine() {
    app_.footer(
        "Exit status: 0 nothing wrong, 1 a problem was found in the job, 2 the command could "
        "not be\ncarried out, 3 some ranks did not answer, or the state is unknown.");
    CLI::App& diagnose =
        AddLive(app_, "diagnose", "Name the rank that holds up the job, the cause and the line",
                DiagnoseJob);
    diagnose.remove_option(diagnose.get_option("--ranks"));  // Any rank could be the cause.
    diagnose
        .add_option(
            "--hang-after", options_.hang_after_seconds,
            "How long a wait must last to be a hang (default: 3, or twice the job's usual pause)")
        ->type_name("TIME")
        ->transform(SecondsBetween(0, kMaxTimeoutSeconds));
    AddExplain(diagnose);
    diagnose.add_flag("--locals", options_.watch.locals, kLocalsHelp);
    CLI::Option* with_stacks =
        diagnose.add_flag("--stacks", options_.with_stacks, "Show the stacks too");
    for (CLI::Option* flag : AddStackFlags(diagnose)) {
      if (flag->get_name() != "--native") flag->needs(with_stacks);
    }
    diagnose
        .add_option("--save", options_.save_folder,
                    "Also save the evidence in this new folder, for analyze")
        ->type_name("DIR");
    AddWatch();
    AddServe();
    CLI::App& analyze =
        Add(app_, "analyze",
            "A verdict from a job's log, an incident, or PyTorch's flight recorder dumps",
            AnalyzeDumps);
    analyze
        .add_option("PATH", options_.paths,
                    "Logs, an incident, dumps, or folders that hold them; - for standard input")
        ->required()
        ->type_name("");
    AddExplain(analyze);
    AddLive(app_, "status", "List the ranks, and when each was last heard", ShowStatus);
    CLI::App& request = AddRequest();
    CLI::App& stacks = AddLive(
        request, "stacks", "All ranks' stacks as one tree, the odd one out first", RequestStacks);
    AddStackFlags(stacks);
    stacks.add_option("--format", options_.format, "folded is for flame graph tools")
        ->check(CLI::IsMember({"text", "json", "folded"}))
        ->excludes("--json");
    AddLive(request, "ping", "The round-trip time to each agent", RequestPing);

    CLI::App& trace =
        AddLive(request, "nccl-trace",
                "NCCL and gloo collectives: who has entered and finished each", RequestCollectives);
    trace.add_flag("--only-active", options_.only_active,
                   "Only those that some member has not finished");
    trace.add_flag("--all", options_.all,
                   "Every recorded one, not just the latest (as --json does)");
    CLI::Option* save = trace
                            .add_option("--save", options_.save_folder,
                                        "Also save each rank's dump, for analyze or torchfrtrace")
                            ->type_name("DIR");
    trace.add_flag("--call-sites", options_.call_sites, "Save where each call was made")
        ->needs(save);

    AddProfile(request);
    CLI::App& merge =
        Add(app_, "merge", "Join torch.profiler's traces into one, and say who waited for whom",
            MergeTraces);
    merge.add_option("TRACE", options_.paths, "Traces, gzipped or not, or folders that hold them")
        ->required()
        ->type_name("");
    AddRanks(merge);
    AddTraceOptions(merge);
    for (CLI::App* level : {&app_, &request}) level->require_subcommand(0, 1);
  }

  int Run(int argc, char** argv) {
    if (const auto status = ParseCommandLine(app_, argc, argv)) return *status;
    if (command_ == nullptr)
      return Fail(
          "say what to do, such as `hangscope diagnose` or `hangscope request stacks`; see "
          "`hangscope --help`");
    try {
      return command_(options_);
    } catch (const std::bad_alloc&) {
      return Fail("there is not enough memory: ask for fewer --ranks, or use a larger host");
    } catch (const std::exception& error) {
      return Fail(error.what());
    }
  }

 private:
  static int Fail(std::string_view problem) {
    fmt::print(stderr, "{}: {}\n", ProgramName(), Printable(problem));
    return kExitCannotRun;
  }

  CLI::App& AddRequest() {
    CLI::App& app =
        AddLive(app_, "request",
                "Ask the ranks for stacks, nccl-trace, profile, ping, tcpstore or a handler",
                RequestHandler);
    const CLI::Option* words =
        app.add_option("HANDLER", options_.handler_words,
                       "tcpstore, or a handler that `hangscope status` lists, and its KEY=VALUE...")
            ->type_name("");
    app.add_flag("--full", options_.full, "Leave out no handler's answer");
    // This runs after the callback of a command under it.
    app.callback([this, words] {
      if (words->count() == 0) return;
      if (command_ != nullptr) throw CLI::ExtrasError(options_.handler_words);
      command_ = RequestHandler;
    });
    return app;
  }

  void AddExplain(CLI::App& app) {
    app.add_flag("--explain", options_.explain,
                 "Show the facts, each rule's claim, and the checks that decided it");
  }

  void AddWatch() {
    CLI::App& app = AddLive(app_, "watch",
                            "Stay, and record an incident when the job hangs or fails", WatchJob);
    for (const char* name : {"--world", "--ranks", "--timeout", "--output"})
      app.remove_option(app.get_option(name));
    AddWatchFlags(app, options_.watch);
    // Only a launcher gives these.
    CLI::App& hidden = *app.add_option_group("");
    app.preparse_callback([this](size_t) { options_.page.http = kNoPage; });
    AddPageFlags(hidden, options_.page);
    hidden.add_option("--http-timeout", options_.timeout_seconds);
    hidden.add_option("--under-launcher-of", options_.launchers_job);
    hidden.add_option("--took-over-at", options_.took_over_ns);
    hidden.add_option("--since", options_.page.since);
    hidden.add_flag("--announced", options_.page.announced);
    hidden.add_flag("--page-only", options_.page_only);
  }

  void AddServe() {
    CLI::App& app = AddLive(app_, "serve", "Serve the web page, a JSON API and metrics", ServeJob);
    for (const char* name : {"--world", "--ranks", "--output"})
      app.remove_option(app.get_option(name));
    app.get_option("--json")->description("Once it listens, print its url and port as JSON");
    AddPageFlags(app, options_.page);
    app.add_option("-o,--output", options_.watch.output,
                   "Where the watchdog saves incidents (default: hangscope-out)")
        ->type_name("DIR");
    app.add_option("--hang-after", options_.watch.hang_after, "As for watch (default: 30)")
        ->type_name("TIME")
        ->transform(SecondsBetween(0, 1e7));
  }

  void AddProfile(CLI::App& request) {
    ProfileQuery& query = options_.profile;
    CLI::App& app = AddLive(request, "profile",
                            "One timeline of all ranks, and who waited for whom", RequestProfile);
    app.add_option("--duration", options_.duration_seconds, "How long to record")
        ->type_name("TIME")
        ->transform(SecondsBetween(0.01, kMaxProfileSeconds))
        ->capture_default_str();
    app.add_option("--rate", query.rate_hz, "Samples a second")
        ->type_name("HZ")
        ->check(Between(1, kMaxProfileRateHz))
        ->capture_default_str();
    app.add_flag("--native", query.native,
                 "C and C++ frames too; pauses a running thread for each sample");
    app.add_flag("--gpu", query.gpu,
                 "Add kernels, copies and CUDA calls, through CUPTI; slows launches meanwhile");
    CLI::Option* torch =
        app.add_flag("--torch", query.torch,
                     "Add torch.profiler's operators and ranges; slows the job meanwhile");
    app.add_flag("--with-stack", query.with_stack, "Add every Python call")->needs(torch);
    app.add_flag("--force", query.force, "Even on a version of torch that it can crash")
        ->needs(torch);
    AddTraceOptions(app);
  }

  void AddTraceOptions(CLI::App& app) {
    app.get_option("--output")
        ->description("The trace; .gz compresses (default: trace-DATE-TIME.json.gz)");
    app.add_option("--per-rank", options_.per_rank_folder,
                   "Also write each rank's own trace in this new folder")
        ->type_name("DIR");
    app.add_option(
           "--max-size", options_.max_megabytes,
           "Past this much JSON, keep only the outliers and one rank of each class (default: 1200)")
        ->type_name("MB")
        ->check(Between(0.001, 1e9));
  }

  void AddRanks(CLI::App& app) {
    app.add_option("--ranks", options_.ranks, "Only these ranks, such as 0-3,8")
        ->type_name("RANKS");
  }

  std::vector<CLI::Option*> AddStackFlags(CLI::App& app) {
    return {
        app.add_flag("--native", options_.native,
                     "C and C++ frames too; pauses a running thread for a moment"),
        app.add_flag("--all-threads", options_.all_threads, "Every thread, not just the main ones"),
        app.add_flag("--full", options_.full, "Fold no frames, and leave out no stack")};
  }

  CLI::App& Add(CLI::App& parent, const std::string& name, const std::string& help,
                Command command) {
    CLI::App& app = *parent.add_subcommand(name, help);
    app.callback([this, command] { command_ = command; });
    app.add_flag("--json", options_.json, "Print JSON");
    app.add_option("-o,--output", options_.output, "Write to this file")->type_name("FILE");
    return app;
  }

  CLI::App& AddLive(CLI::App& parent, const std::string& name, const std::string& help,
                    Command command) {
    CLI::App& app = Add(parent, name, help, command);
    app.add_option("--broker", options_.broker,
                   "The job's broker (default: HANGSCOPE_BROKER, or your only job on this host)")
        ->type_name("HOST:PORT");
    app.add_option("--world", options_.world, "Only this world or process, as `status` names it")
        ->type_name("NAME");
    AddRanks(app);
    app.add_option("--timeout", options_.timeout_seconds, "How long to wait for answers")
        ->each([this](const std::string&) { options_.timeout_given = true; })
        ->type_name("TIME")
        ->transform(SecondsBetween(0.01, kMaxTimeoutSeconds))
        ->capture_default_str();
    return app;
  }

  CLI::App app_{"Asks a job that runs under `hangscope` what its ranks are doing.", ProgramName()};
  Options options_;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace hangscope

int main(int argc, char** argv) {
  return hangscope::CommandLine().Run(argc, argv);
}
