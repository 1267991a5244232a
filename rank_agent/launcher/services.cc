#include "rank_agent/launcher/services.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <random>

#include "broker/client/key.h"
#include "rank_agent/ipc/unix_socket.h"
#include "rank_agent/ipc/wire.h"
#include "rank_agent/launcher/broker_standby.h"
#include "rank_agent/launcher/installation.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/nccl_plugin.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"
#include "schemas/flags/page_settings.h"

namespace hangscope {
namespace {

Environment EnvironmentFor(const std::string& probe_socket) {
  const std::string hooks = InstalledFile("../lib/hangscope");
  const auto python_path = Setting("PYTHONPATH");
  Environment additions = {{probe::kSocketVariable, probe_socket},
                           {"HANGSCOPE_LAUNCHER_PID", std::to_string(getpid())},
                           {"HANGSCOPE_HOOKS", hooks},
                           {"PYTHONPATH", python_path ? hooks + ":" + *python_path : hooks}};
  // Some versions of torch record nothing by default. The older name is left alone, since setting
  // it makes every rank print a warning.
  if (!Setting("TORCH_FR_BUFFER_SIZE") && !Setting("TORCH_NCCL_TRACE_BUFFER_SIZE")) {
    additions["TORCH_FR_BUFFER_SIZE"] = additions["HANGSCOPE_FR_BUFFER_SIZE"] = "2000";
  }
  return additions;
}

std::string RandomId() {
  std::random_device random;
  return fmt::format("hangscope-{:08x}{:08x}", random(), random());
}

UniqueFd ListenForProbes(const std::string& name) {
  UniqueFd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const probe::SocketName address(name);
  if (bind(listener.Get(), address.Raw(), address.size) == 0 &&
      listen(listener.Get(), SOMAXCONN) == 0)
    return listener;
  if (errno == EADDRINUSE) throw AlreadyServed();
  throw Error("cannot open a socket for the ranks ({})", ErrnoText());
}

}  // namespace

Services::Services(LaunchOptions options, const std::vector<std::string>& command,
                   const std::optional<Adoption>& adoption)
    : options_(std::move(options)),
      command_(Join(command, " ")),
      programs_(InstalledFile(".")),
      adoption_(adoption
                    ? *adoption
                    : Adoption{.rendezvous = FindRendezvous(options_.broker, command,
                                                            ReadEnvironment(getpid()), getppid()),
                               .run = RandomId()}),
      broker_(rendezvous_.broker.value_or(Address{"127.0.0.1", 0})),
      token_(Setting(kTokenVariable).value_or(NewKeyText().substr(0, 32))),
      memory_(memfd_create("hangscope-memory", MFD_CLOEXEC)) {
  if (!rendezvous_.caveat.empty()) Warn(rendezvous_.caveat);
  for (const char* program : {"broker", "collector", "hangscope-agent"}) InstalledFile(program);
  if (!memory_) throw Error("cannot make a file in memory ({})", ErrnoText());
  if (adoption_.agent.empty()) adoption_.agent = RandomId();
  probe_socket_ = ListenForProbes(adoption_.agent);
  job_environment_ = EnvironmentFor(adoption_.agent);
  job_environment_["HANGSCOPE_LAUNCHER_HTTP"] = options_.http;
  if (options_.nccl) AddNcclPlugin(job_environment_);
  if (broker_.port == 0) {
    broker_socket_ = Listen(broker_);
    broker_.port = BoundPort(broker_socket_);
  }
  rendezvous_.broker = broker_;
  if (!options_.page_flags.empty())
    options_.page_flags.push_back(fmt::format("--since={}", time(nullptr)));
  Agent().Begin(AgentProgram());
  BeginBrokersServices(std::nullopt);
}

void Services::LearnStore(const Address& store) {
  const Rendezvous learnt = LearntRendezvous(rendezvous_, store);
  if (learnt.broker == rendezvous_.broker) return;
  rendezvous_ = learnt;
  broker_ = *learnt.broker;
  broker_socket_ = {};
  WriteRun(memory_.Get(), "");
  Agent().Begin(AgentProgram());
  BeginBrokersServices(std::nullopt);
}

void Services::FollowBroker(const Address& broker, int64_t last_heard_ns) {
  broker_ = broker;
  Agent().Update(AgentProgram());
  BeginBrokersServices(broker == rendezvous_.broker ? std::nullopt : std::optional(last_heard_ns));
}

void Services::BeginBrokersServices(std::optional<int64_t> took_over_ns) {
  services_[0].Begin(BrokerProgram());
  if (!options_.no_watchdog || HasPage()) Watchdog().Begin(WatchdogProgram(took_over_ns));
  try {
    listing_.reset();
    if (adoption_.listed) listing_.emplace(ListedJob{broker_, rendezvous_.job, command_});
  } catch (const Error& error) {
    Warn(fmt::format("{}; until then, ask with --broker {}", error.what(), broker_.ToString()));
  }
}

Service::Program Services::BrokerProgram() const {
  const auto run = [this] {
    const int fd = broker_socket_
                       ? kServiceSocketFd
                       : WaitForBrokerPort(broker_, rendezvous_.on_every_interface).Release();
    if (fd < 0) _exit(0);
    fcntl(fd, F_SETFD, 0);
    std::vector<std::string> command = {
        programs_ + "broker", "--bind=" + broker_.ToString(), "--job=" + rendezvous_.job,
        fmt::format("--listener-fd={}", fd), fmt::format("--one-host={}", rendezvous_.one_host)};
    // One that takes over goes on with the run that our agent was in.
    if (const std::string known = ReadRun(kMemoryFd); !adoption_.run.empty())
      command.push_back("--run=" + (known.empty() ? adoption_.run : known));
    Exec(command);
  };
  return {run, broker_socket_.Get()};
}

Service::Program Services::AgentProgram() const {
  std::vector<std::string> command = {programs_ + "hangscope-agent",
                                      broker_.ToString(),
                                      rendezvous_.broker->ToString(),
                                      rendezvous_.job,
                                      rendezvous_.any_job ? "1" : "0",
                                      adoption_.agent,
                                      std::to_string(static_cast<int>(rendezvous_.learning)),
                                      adoption_.invited ? "1" : "0"};
  command.insert(command.end(), adoption_.ranks.begin(), adoption_.ranks.end());
  return {[command] { Exec(command); }, probe_socket_.Get()};
}

Service::Program Services::WatchdogProgram(std::optional<int64_t> took_over_ns) {
  const std::string job = rendezvous_.any_job ? std::string(kAnyJob) : rendezvous_.job;
  std::vector<std::string> command = {programs_ + "collector", "watch", "--broker",
                                      broker_.ToString(), "--under-launcher-of=" + job};
  command.insert(command.end(), options_.watch_flags.begin(), options_.watch_flags.end());
  command.insert(command.end(), options_.page_flags.begin(), options_.page_flags.end());
  if (took_over_ns) command.push_back(fmt::format("--took-over-at={}", *took_over_ns));
  if (Watchdog().Running()) command.emplace_back("--announced");
  const std::string post =
      fmt::format("hangscope-{}-{}-{}-{:x}", options_.no_watchdog ? "serve" : "watch", geteuid(),
                  broker_.port, std::hash<std::string>()(job));
  return {[this, command, post]() mutable {
    // A rank that has called start() has its page at once, whoever watches.
    const bool at_once = adoption_.invited && HasPage();
    const UniqueFd held = TakePost(broker_, post, !at_once);
    if (!held && !at_once) _exit(0);
    if (!held || options_.no_watchdog) command.emplace_back("--page-only");
    if (HasPage()) setenv(kTokenVariable, token_.c_str(), 1);
    Exec(command);
  }};
}

}  // namespace hangscope
