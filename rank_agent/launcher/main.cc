// `hangscope`: the launcher's command line.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "broker/client/key.h"
#include "rank_agent/launcher/attach.h"
#include "rank_agent/launcher/doctor/doctor.h"
#include "rank_agent/launcher/installation.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/launcher.h"
#include "rank_agent/launcher/sidecar.h"
#include "rank_agent/probe/switches.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"
#include "schemas/flags/page_settings.h"
#include "schemas/flags/watch_settings.h"

namespace hangscope {
namespace {

int Keygen() {
  const bool created = CreateKeyIfMissing();
  LoadKey();
  fmt::print("{} {}\nCopy it to the same place on every host that does not share this folder.\n",
             created ? "Created the key" : "Kept the existing key", Printable(KeyPath().string()));
  return kExitNothingWrong;
}

CLI::App* AddAttach(CLI::App& app, AttachOptions& options) {
  CLI::App& attach = *app.add_subcommand(
      "attach", "Show the stacks of a job that was started without hangscope, and a verdict");
  attach
      .add_option("PID", options.pids,
                  "Ranks, or their launcher (default: your only job on this host)")
      ->type_name("");
  CLI::Option* broker = attach
                            .add_option("--broker", options.broker,
                                        "Instead, stay as this host's agent for that broker")
                            ->type_name("HOST:PORT");
  for (const auto& [flag, help] :
       {std::pair<const char*, const char*>("--native", "Show C and C++ frames too"),
        {"--all-threads", "Show every thread"},
        {"--locals", kLocalsHelp},
        {"--full", "Fold no frames"},
        {"--json", "Print JSON"}}) {
    attach
        .add_flag_callback(
            flag, [&, flag = flag] { options.report_flags.emplace_back(flag); }, help)
        ->excludes(broker);
  }
  return &attach;
}

CLI::App* AddDoctor(CLI::App& app, DoctorOptions& options) {
  CLI::App& doctor = *app.add_subcommand(
      "doctor",
      "Check that hangscope can work here; the job's command may follow --, and is not run");
  doctor
      .add_option("--broker", options.broker, "The broker's address, as the job would be given it")
      ->type_name("HOST:PORT");
  doctor
      .add_option("--python", options.python,
                  "The job's interpreter (default: the command's, or python3)")
      ->type_name("PATH");
  doctor.add_flag("--json", options.json, "Print JSON");
  return &doctor;
}

void AddBeside(CLI::App& app, BesideOptions& options) {
  CLI::Option* beside = app.add_option("--beside", options.pid)->group("");
  app.add_option("--rank", options.rank)
      ->check(CLI::Range(0, kRankLimit - 1))
      ->needs(beside)
      ->group("");
  app.add_option("--world-size", options.world_size)
      ->check(CLI::Range(1, kRankLimit))
      ->needs(beside)
      ->group("");
}

// These are `collector`'s. It is the larger program, and a job's launcher should stay small.
constexpr std::pair<std::string_view, std::string_view> kCollectorCommands[] = {
    {"diagnose", "Say which rank of a running job is at fault, and why"},
    {"status", "List a running job's ranks and other processes"},
    {"request", "Ask the ranks for stacks, nccl-trace, profile, ping, tcpstore or a handler"},
    {"analyze", "A verdict from a job's log, an incident, or PyTorch's flight recorder dumps"},
    {"merge", "Join ranks' torch.profiler traces into one"},
    {"watch", "Stay, and record an incident when the job hangs or fails"},
    {"serve", "Serve the web page, a JSON API and metrics"}};

int RunCollector(std::span<char*> words) try {
  const std::string program = InstalledFile("collector");
  std::string name = "hangscope";
  words[0] = name.data();
  execv(program.c_str(), words.data());
  throw Error("cannot run {} ({})", program, ErrnoText());
} catch (const Error& error) {
  Warn(error.what());
  return kExitCannotRun;
}

std::optional<std::string> PagePlaceInEnvironment() {
  auto setting = Setting("HANGSCOPE_HTTP");
  const auto on = probe::ParseSwitch(setting.value_or("on").c_str());
  if (!on || ParseInteger(setting.value_or(""))) return setting;
  return *on ? std::nullopt : std::optional(std::string(kNoPage));
}

int Main(std::span<char*> words) {
  for (const auto& [name, help] : kCollectorCommands) {
    if (words.size() > 1 && words[1] == name) return RunCollector(words);
  }
  const auto separator = std::ranges::find(words, std::string_view("--"));
  const std::span own_words(words.begin(), separator);
  const std::vector<std::string> command(std::min(separator + 1, words.end()), words.end());
  const bool examines = own_words.size() > 1 && own_words[1] == std::string_view("doctor");
  if (!command.empty() && !examines && probe::Disabled().value_or(true)) {
    if (!probe::Disabled()) Warn(probe::kUnclearDisable);
    Exec(command);
  }

  LaunchOptions options;
  CLI::App app(
      "Runs a distributed job and says which rank is at fault if it hangs or fails:\n"
      "  hangscope [OPTIONS] -- torchrun --nproc-per-node 4 train.py\n"
      "The job's input, output, signals and exit status stay as they are.",
      "hangscope");
  app.add_option("--broker", options.broker,
                 "The broker's address (default: HANGSCOPE_BROKER, or derived from the job's own)")
      ->type_name("HOST:PORT");
  app.add_flag("--nccl", options.nccl,
               "Record NCCL's operations on the device, in any program that uses it");
  WatchSettings watch;
  const std::vector<CLI::Option*> watch_flags = AddWatchFlags(app, watch);
  CLI::Option* no_watchdog =
      app.add_flag("--no-watchdog", options.no_watchdog, "Only answer when asked");
  for (CLI::Option* flag : watch_flags) flag->excludes(no_watchdog);
  PageSettings page;
  page.http = PagePlaceInEnvironment().value_or(page.http);
  AddPageFlags(app, page)->type_name("[HOST:]PORT|off");
  std::optional<double> page_timeout;
  app.add_option("--http-timeout", page_timeout, "How long the page waits for ranks to answer")
      ->type_name("TIME")
      ->transform(SecondsBetween(0.01, kMaxTimeoutSeconds));
  for (const auto& [name, help] : kCollectorCommands)
    app.add_subcommand(std::string(name), std::string(help))->prefix_command();
  const CLI::App* keygen =
      app.add_subcommand("keygen", "Create the key that admits programs to the bus");
  AttachOptions attach_options;
  const CLI::App* attach = AddAttach(app, attach_options);
  DoctorOptions doctor_options{.command = command};
  const CLI::App* doctor = AddDoctor(app, doctor_options);
  BesideOptions beside;
  AddBeside(app, beside);
  app.prefix_command();
  constexpr std::string_view kBuild =
      HANGSCOPE_HAS_CUPTI ? "" : " (built without the CUDA headers: no --gpu)";
  if (const auto status =
          ParseCommandLine(app, static_cast<int>(own_words.size()), words.data(), kBuild)) {
    return *status;
  }
  for (const auto& [name, help] : kCollectorCommands) {
    if (!app.got_subcommand(std::string(name))) continue;
    Warn(fmt::format("put the options after the command, as in `hangscope {} --help`", name));
    return kExitCannotRun;
  }
  if (const auto rest = app.remaining(); !rest.empty()) {
    Warn(fmt::format("'{}' is not ours: put the job after --, as in `hangscope -- torchrun ...`",
                     rest[0]));
    return kExitCannotRun;
  }
  if (attach_options.broker.empty()) attach_options.broker = options.broker;
  if (doctor_options.broker.empty()) doctor_options.broker = options.broker;
  try {
    if (keygen->parsed()) return Keygen();
    if (attach->parsed()) return Attach(attach_options);
    if (doctor->parsed()) return Doctor(doctor_options);
  } catch (const std::exception& error) {
    Warn(error.what());
    return kExitCannotRun;
  }
  if (command.empty() && beside.pid == 0) {
    Warn("no command to run: write `hangscope -- torchrun ...`, or see `hangscope --help`");
    return kExitCannotRun;
  }
  if (const std::string problem = WhyNoPagePlace(page.http); !problem.empty()) {
    Warn("HANGSCOPE_HTTP: " + problem);
    // To hangscope_start() only its caller's own mistake is a bad argument.
    return beside.pid == 0 ? kExitCannotRun : kExitProblemFound;
  }
  for (const CLI::Option* flag : watch_flags) {
    if (flag->count() > 0)
      options.watch_flags.push_back(flag->get_name() + "=" + flag->results().back());
  }
  if (!watch.on_incident.empty()) options.hook_seconds = watch.on_incident_timeout;
  options.http = page.http;
  options.page_flags = PageFlags(page);
  if (page_timeout && !options.page_flags.empty())
    options.page_flags.push_back(fmt::format("--http-timeout={}", *page_timeout));
  if (beside.pid != 0) return StayBeside(beside, options);
  Launch(options, command, own_words);
}

}  // namespace
}  // namespace hangscope

int main(int argc, char** argv) {
  return hangscope::Main({argv, static_cast<size_t>(argc)});
}
