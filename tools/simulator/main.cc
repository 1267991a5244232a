// `simulate-cluster`: a large job that goes wrong, over real connections to a real broker.
#include <sys/prctl.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <deque>
#include <fstream>
#include <thread>

#include "broker/client/agent_session.h"
#include "schemas/base/compression.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/bus/codec.h"
#include "schemas/flags/command_line.h"
#include "tools/simulator/simulated_agent.h"

namespace hangscope::simulator {
namespace {

constexpr Rank kRanksPerAgent = 8;

// Each has a thread, and half a dozen descriptors.
Rank AgentsPerProcess() {
  constexpr rlim_t kMost = 512;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<Rank>(std::clamp<rlim_t>(limit.rlim_cur / 10, 1, kMost));
}

Report ReportOf(const Simulation& simulation, Rank agent) {
  AgentStatus status;
  std::vector<Traceback> tracebacks;
  for (Rank rank = agent * kRanksPerAgent;
       rank < std::min((agent + 1) * kRanksPerAgent, simulation.WorldSize()); ++rank) {
    if (status.processes.emplace_back(simulation.InfoOf(rank)).ending)
      tracebacks.push_back({simulation.StackOf(rank, 0), {rank}});
  }
  return {{Encode(status)}, {tracebacks.empty() ? "" : Compress(Encode(tracebacks))}};
}

// Writes a line to `report` for each agent: empty once it is welcomed, or else its trouble.
[[noreturn]] void RunAgents(const Simulation& simulation, const Scenario& scenario,
                            const Address& broker, Rank first_agent, Rank end_agent, int report) {
  std::deque<AgentSession> sessions;
  for (Rank agent = first_agent; agent < end_agent; ++agent) {
    const std::string host = fmt::format("node{:05}", agent);
    const bool falls_silent =
        scenario.fault == Fault::kSilent && agent == scenario.culprit / kRanksPerAgent;
    const auto self = std::make_shared<AgentSession*>();
    AgentSession& session = sessions.emplace_back(AgentSession::Options{
        .broker = broker,
        .introduce =
            [host](const Address&, Hello& hello) {
              hello.job = "simulated";
              hello.agent = hello.host = host;
            },
        .on_request =
            [&simulation, host](const std::shared_ptr<Answer>& answer) {
              AnswerRequest(simulation, host, *answer);
            },
        .on_echo =
            [=, first_time = true](const std::string&) mutable {
              if (falls_silent) (*self)->Stop();
              if (std::exchange(first_time, false)) WriteAll(report, "\n");
            },
        .on_trouble = [report](const std::string& trouble) { WriteAll(report, trouble + "\n"); }});
    *self = &session;
    session.Publish(ReportOf(simulation, agent), false);
    std::thread([&session] { session.Run(); }).detach();
  }
  while (true) pause();
}

void Run(const Address& broker, Rank ranks, const Scenario& scenario) {
  if (scenario.culprit >= ranks)
    throw Error("there is no rank {} among {}: lower --culprit", scenario.culprit, ranks);
  RaiseDescriptorLimit();
  const Simulation simulation(MeshSchedule(ranks), scenario);
  int ends[2];
  if (pipe(ends) != 0) throw Error("cannot open a pipe ({})", ErrnoText());
  const Rank agents = (ranks + kRanksPerAgent - 1) / kRanksPerAgent;
  const pid_t parent = getpid();
  for (Rank first = 0; first < agents; first += AgentsPerProcess()) {
    const pid_t child = fork();
    if (child < 0) throw Error("cannot start a process ({}): lower --ranks", ErrnoText());
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(0);
    // Thousands of threads must not crowd out the broker that they share the host with.
    setpriority(PRIO_PROCESS, 0, 19);
    RunAgents(simulation, scenario, broker, first, std::min(first + AgentsPerProcess(), agents),
              ends[1]);
  }
  close(ends[1]);

  std::ifstream reports(fmt::format("/proc/self/fd/{}", ends[0]));
  std::string line;
  for (Rank welcomed = 0; std::getline(reports, line);) {
    if (!line.empty() && welcomed < agents) throw Error("{}", line);
    if (line.empty() && ++welcomed == agents) WriteAll(STDOUT_FILENO, "ready\n");
  }
  throw Error("the simulated agents have died");
}

int Main(int argc, char** argv) {
  std::string broker;
  Rank ranks = 64;
  std::string fault = "absent";
  Scenario scenario{.start_ns = WallNs()};
  CLI::App app(
      "Simulates a tensor-, pipeline- and data-parallel job, 8 ranks to an agent, until it is "
      "killed.\n"
      "Prints `ready` once every agent has joined the broker.",
      "simulate-cluster");
  app.add_option("--broker", broker, "A running broker")->type_name("HOST:PORT")->required();
  app.add_option("--ranks", ranks, "How many ranks")
      ->check(CLI::Range(2, 1 << 20))
      ->capture_default_str();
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
    Run(Address::Parse(broker), ranks, scenario);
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
