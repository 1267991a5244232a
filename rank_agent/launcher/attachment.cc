#include "rank_agent/launcher/attachment.h"

#include <fcntl.h>

#include <filesystem>
#include <random>

#include "rank_agent/launcher/broker_standby.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/rendezvous.h"
#include "rank_agent/probe/wire.h"
#include "schemas/error.h"
#include "schemas/system.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

std::string InstalledFile(const fs::path& from_bin) {
  const fs::path path =
      (fs::path(ExecutablePath(getpid())).parent_path() / from_bin).lexically_normal();
  if (!fs::exists(path))
    throw Error("{} is missing: build or install hangscope again", path.string());
  return path;
}

UniqueFd ListenForProbes(const std::string& name) {
  UniqueFd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const probe::SocketName address(name);
  if (bind(listener.Get(), address.Raw(), address.size) != 0 ||
      listen(listener.Get(), SOMAXCONN) != 0) {
    throw Error("cannot open a socket for the ranks ({})", ErrnoText());
  }
  return listener;
}

Environment EnvironmentFor(const std::string& probe_socket) {
  const std::string hooks = InstalledFile("../lib/hangscope");
  const auto python_path = Setting("PYTHONPATH");
  Environment additions = {{probe::kSocketVariable, probe_socket},
                           {"HANGSCOPE_LAUNCHER_PID", std::to_string(getpid())},
                           {"PYTHONPATH", python_path ? hooks + ":" + *python_path : hooks}};
  // Some versions of torch record nothing by default. The older name is left alone, since setting
  // it makes every rank print a warning.
  if (!Setting("TORCH_FR_BUFFER_SIZE") && !Setting("TORCH_NCCL_TRACE_BUFFER_SIZE")) {
    additions["TORCH_FR_BUFFER_SIZE"] = additions["HANGSCOPE_FR_BUFFER_SIZE"] = "2000";
  }
  return additions;
}

Helper BrokerHelper(const Address& address, const std::string& job, UniqueFd listener) {
  const bool bound = static_cast<bool>(listener);
  return {"broker", std::move(listener), [=, program = InstalledFile("broker")] {
            const int fd = bound ? kHelperSocketFd : WaitForBrokerPort(address).Release();
            if (fd < 0) _exit(0);
            fcntl(fd, F_SETFD, 0);
            Exec({program, "--bind", address.ToString(), "--job=" + job, "--listener-fd",
                  std::to_string(fd)});
          }};
}

}  // namespace

Attachment::Attachment(const std::string& chosen_broker, const std::vector<std::string>& command) {
  const Rendezvous rendezvous =
      FindRendezvous(chosen_broker, command, ReadEnvironment(getpid()), getppid());
  Address broker = rendezvous.broker.value_or(Address{"127.0.0.1", 0});
  // We keep a port that the kernel chose, so that a restarted broker is found at the same place.
  UniqueFd own_port = broker.port == 0 ? Listen(broker) : UniqueFd();
  if (own_port) broker.port = BoundPort(own_port);

  std::random_device random;
  const std::string id = fmt::format("hangscope-{:08x}{:08x}", random(), random());
  job_environment_ = EnvironmentFor(id);
  helpers_.push_back(BrokerHelper(broker, rendezvous.job, std::move(own_port)));
  helpers_.emplace_back("agent", ListenForProbes(id),
                        [=, program = InstalledFile("hangscope-agent")] {
                          Exec({program, broker.ToString(), rendezvous.job, id});
                        });
  try {
    listing_.emplace(ListedJob{broker, rendezvous.job, Join(command, " ")});
  } catch (const Error& error) {
    Warn(
        fmt::format("{}; until then, give collector --broker {}", error.what(), broker.ToString()));
  }
}

}  // namespace hangscope
