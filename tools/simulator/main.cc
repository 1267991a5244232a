// `simulate-cluster`: a large job that goes wrong, over real connections to a real broker.
#include <sys/prctl.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <fstream>

#include "schemas/base/clock.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"
#include "tools/simulator/cluster.h"

namespace hangscope::simulator {
namespace {

// Each has half a dozen descriptors.
Rank AgentsPerProcess() {
  constexpr rlim_t kMost = 512;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<Rank>(std::clamp<rlim_t>(limit.rlim_cur / 10, 1, kMost));
}

void AddPhases(Scenario scenario, double strike_after, Cluster& cluster) {
  scenario.start_ns = WallNs();
  const int64_t strike_ns = scenario.start_ns + Nanoseconds(FromSeconds(strike_after));
  if (strike_after > 0) {
    Scenario healthy = scenario;
    healthy.fault = Fault::kNone;
    const Simulation& before = cluster.phases.emplace_back(cluster.ranks, healthy, 0).simulation;
    if (scenario.fault != Fault::kNone && scenario.fault != Fault::kStraggler) {
      scenario.step = before.StepAt(strike_ns);
      scenario.start_ns = strike_ns + (scenario.fault == Fault::kFailed ? 0 : kStuckForNs);
      scenario.pauses = false;
    }
  }
  cluster.phases.emplace_back(cluster.ranks, scenario, strike_ns);
}

void Run(Cluster& cluster) {
  RaiseDescriptorLimit();
  int ends[2];
  if (pipe(ends) != 0) throw Error("cannot open a pipe ({})", ErrnoText());
  const Rank agents = (cluster.ranks + cluster.ranks_per_agent - 1) / cluster.ranks_per_agent;
  const pid_t parent = getpid();
  for (Rank first = 0; first < agents; first += AgentsPerProcess()) {
    const pid_t child = fork();
    if (child < 0) throw Error("cannot start a process ({}): lower --ranks", ErrnoText());
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(0);
    // Thousands of agents must not crowd out the broker that they share the host with.
    setpriority(PRIO_PROCESS, 0, 19);
    try {
      RunAgents(cluster, first, std::min(first + AgentsPerProcess(), agents), ends[1]);
    } catch (const Error& error) {
      WriteAll(ends[1], fmt::format("{}\n", error.what()));
      _exit(0);
    }
  }
  close(ends[1]);

  std::ifstream reports(fmt::format("/proc/self/fd/{}", ends[0]));
  std::string line;
  for (Rank welcomed = 0; std::getline(reports, line);) {
    if (!line.empty() && welcomed < agents) throw Error("{}", line);
    if (line.empty() && ++welcomed == agents) WriteAll(STDOUT_FILENO, "ready\n");
  }
  throw Error("the simulated agents have died, or lost their broker");
}

int Main(int argc, char** argv) {
  std::string broker;
  Cluster cluster;
  double strike_after = 0;
  std::string fault = "absent";
  Scenario scenario;
  CLI::App app(
      "Simulates a tensor-, pipeline- and data-parallel job, until it is killed.\n"
      "Prints `ready` once every agent has joined the broker.",
      "simulate-cluster");
  app.add_option("--broker", broker, "A running broker")->type_name("HOST:PORT")->required();
  app.add_option("--ranks", cluster.ranks, "How many ranks")
      ->check(CLI::Range(2, 1 << 20))
      ->capture_default_str();
  app.add_option("--ranks-per-agent", cluster.ranks_per_agent, "How many of them share a host")
      ->check(CLI::Range(1, 1024))
      ->capture_default_str();
  app.add_option("--strike-after", strike_after,
                 "Seconds for which the job trains before its fault")
      ->check(CLI::Range(0, 86'400));
  app.add_flag("--pauses", scenario.pauses, "While it trains, it stands still for 2 s in every 10");
  app.add_option("--culprit", scenario.culprit, "The rank at fault")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_option("--fault", fault, "What goes wrong, by the kind of finding")
      ->check(CLI::IsMember(kFaultNames))
      ->capture_default_str();
  app.add_option("--run-ahead", scenario.run_ahead,
                 "Operations that a rank issues past the one it waits in")
      ->check(CLI::Range(0, 100))
      ->capture_default_str();
  app.add_option("--records", scenario.ring_size, "How many records a rank holds")
      ->check(CLI::Range(10, 100'000))
      ->each([&](const std::string& count) { scenario.step = std::stol(count); });
  app.add_option("--frames", scenario.outer_frames, "Further frames under every stack")
      ->check(CLI::Range(0, 10'000));
  if (const auto status = ParseCommandLine(app, argc, argv)) return *status;
  scenario.fault = kFaultNames.at(fault);
  try {
    if (scenario.culprit >= cluster.ranks)
      throw Error("there is no rank {} among {}: lower --culprit", scenario.culprit, cluster.ranks);
    cluster.broker = Address::Parse(broker);
    AddPhases(scenario, strike_after, cluster);
    Run(cluster);
  } catch (const Error& error) {
    fmt::print(stderr, "simulate-cluster: {}\n", Printable(error.what()));
  }
  return kExitCannotRun;
}

}  // namespace
}  // namespace hangscope::simulator

int main(int argc, char** argv) {
  return hangscope::simulator::Main(argc, argv);
}
