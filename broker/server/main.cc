// `broker`: started by hand with --bind, or by a launcher that has already bound the socket.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/signalfd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "broker/client/job_directory.h"
#include "broker/server/broker.h"
#include "broker/server/router.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

void ServeUntilReadable(Router& router, Broker& broker, int fd) {
  while (!router.Poll(broker, broker.OnTime(Clock::now()), fd)) {
  }
}

void RunAlone(Address address, const std::string& job) {
  UniqueFd listener = Listen(address);
  if (!listener) {
    throw Error("{} is already in use: stop the program that holds it, or choose another port",
                address.ToString());
  }
  address.port = BoundPort(listener);
  sigset_t endings;
  sigemptyset(&endings);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&endings, signal);
  sigprocmask(SIG_BLOCK, &endings, nullptr);
  const UniqueFd ending(signalfd(-1, &endings, SFD_CLOEXEC));

  if (CreateKeyIfMissing()) spdlog::info("created the key {}", KeyPath().string());
  Router router(std::move(listener), LoadKey());
  Broker broker(router, {.job = job, .only_by_name = !job.empty()});
  std::optional<JobListing> listing;
  try {
    listing.emplace(ListedJob{address, job, "broker --bind " + address.ToString()});
  } catch (const Error& error) {
    spdlog::warn("{}", error.what());
  }
  spdlog::info("listening on {}", address.ToString());
  ServeUntilReadable(router, broker, ending.Get());
}

// A home that is missing, read-only or full is no reason to leave a job on one host unwatched.
Key ChooseKey(uint16_t port, bool one_host, std::optional<RuntimeFile>& own_key) {
  try {
    CreateKeyIfMissing();
    return LoadKey();
  } catch (const Error&) {
    if (!one_host || Setting("HANGSCOPE_KEY_FILE")) throw;
  }
  const std::string text = NewKeyText();
  own_key.emplace(RuntimeFile::kKey, port, text);
  return ParseKey(text, {});
}

// The launcher holds the other end of our standard input for as long as it lives.
void RunUnderLauncher(UniqueFd listener, const Broker::Options& options, bool one_host) {
  constexpr auto kLinger = 5s;
  spdlog::set_level(spdlog::level::warn);
  spdlog::set_pattern("hangscope: broker: %v");
  std::optional<RuntimeFile> own_key;
  const Key key = ChooseKey(BoundPort(listener), one_host, own_key);
  Router router(std::move(listener), key);
  Broker broker(router, options);
  ServeUntilReadable(router, broker, STDIN_FILENO);
  broker.CloseRun();

  // Whoever reads the job's stderr must not wait for us while we hear the other nodes out.
  dup2(STDOUT_FILENO, STDERR_FILENO);
  const Instant end = Clock::now() + kLinger;
  while (broker.ConnectedAgents() > 0 && Clock::now() < end) {
    router.Poll(broker, std::min(end, broker.OnTime(Clock::now())), -1);
  }
}

int Main(int argc, char** argv) {
  std::string bind;
  std::string job;
  std::string run;
  int listener = -1;
  bool one_host = false;
  CLI::App app(
      "Carries requests from collectors to the agents of one job, and their answers back.\n"
      "`hangscope -- COMMAND` starts one by itself; run this to keep it elsewhere.",
      "broker");
  app.add_option("--bind", bind, "Where to listen; port 0 takes a free one")
      ->type_name("HOST:PORT");
  app.add_option("--job", job, "Serve this job id (default: the first that says hello)")
      ->type_name("ID");
  app.add_option("--listener-fd", listener)->group("");
  app.add_option("--run", run)->group("");
  app.add_flag("--one-host", one_host)->group("");
  if (const auto status = ParseCommandLine(app, argc, argv)) return *status;

  spdlog::set_default_logger(spdlog::stderr_logger_st("broker"));
  spdlog::set_pattern("%T broker: %v");
  RaiseDescriptorLimit();
  try {
    if (listener >= 0) {
      RunUnderLauncher(UniqueFd(listener), {.job = job, .run = run}, one_host);
    } else if (bind.empty()) {
      throw Error("say where to listen, such as --bind 0.0.0.0:26500");
    } else {
      RunAlone(Address::Parse(bind), job);
    }
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return kExitCannotRun;
  }
  return 0;
}

}  // namespace
}  // namespace hangscope

int main(int argc, char** argv) {
  return hangscope::Main(argc, argv);
}
