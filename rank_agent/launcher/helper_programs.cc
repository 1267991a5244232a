#include "rank_agent/launcher/helper_programs.h"

#include <fcntl.h>

#include <random>

#include "broker/client/key.h"
#include "rank_agent/ipc/wire.h"
#include "rank_agent/launcher/broker_standby.h"
#include "rank_agent/launcher/job.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/page_settings.h"

namespace hangscope {

namespace fs = std::filesystem;

namespace {

std::function<void()> CollectorOnBrokersHost(const std::string& subcommand, const Address& broker,
                                             const std::string& job,
                                             const std::vector<std::string>& flags,
                                             bool on_any_host = false) {
  const Address host = on_any_host ? Address{"127.0.0.1", 0} : broker;
  std::vector<std::string> command = {InstalledFile("collector"), subcommand, "--broker",
                                      broker.ToString(), "--under-launcher-of=" + job};
  command.insert(command.end(), flags.begin(), flags.end());
  return [=] {
    const std::string post = fmt::format("hangscope-{}-{}-{}-{:x}", subcommand, geteuid(),
                                         broker.port, std::hash<std::string>()(job));
    if (const UniqueFd held = WaitForPost(host, post)) Exec(command);
    _exit(0);
  };
}

}  // namespace

std::string InstalledFile(const fs::path& from_bin) {
  const fs::path path =
      (fs::path(ExecutablePath(getpid())).parent_path() / from_bin).lexically_normal();
  if (!fs::exists(path))
    throw Error("{} is missing: build or install hangscope again", path.string());
  return path;
}

Helper BrokerHelper(Address& address, const std::string& job, bool everywhere, bool one_host) {
  // We keep a port that the kernel chose, so that a restarted broker is found at the same place.
  UniqueFd listener = address.port == 0 ? Listen(address) : UniqueFd();
  const bool bound = static_cast<bool>(listener);
  if (bound) address.port = BoundPort(listener);
  return {"broker", std::move(listener), [=, program = InstalledFile("broker")] {
            const int fd =
                bound ? kHelperSocketFd : WaitForBrokerPort(address, everywhere).Release();
            if (fd < 0) _exit(0);
            fcntl(fd, F_SETFD, 0);
            Exec({program, "--bind", address.ToString(), "--job=" + job, "--listener-fd",
                  std::to_string(fd), fmt::format("--one-host={}", one_host)});
          }};
}

std::optional<Helper> AgentHelper(const Address& broker, const std::string& job,
                                  const std::string& id, const std::vector<std::string>& attached) {
  UniqueFd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const probe::SocketName address(id);
  if (bind(listener.Get(), address.Raw(), address.size) != 0 ||
      listen(listener.Get(), SOMAXCONN) != 0) {
    if (errno == EADDRINUSE) return std::nullopt;
    throw Error("cannot open a socket for the ranks ({})", ErrnoText());
  }
  std::vector<std::string> command = {InstalledFile("hangscope-agent"), broker.ToString(), job, id};
  command.insert(command.end(), attached.begin(), attached.end());
  return Helper("agent", std::move(listener), [command] { Exec(command); });
}

Helper WatchdogHelper(const Address& broker, const std::string& job,
                      const std::vector<std::string>& flags) {
  return {"watchdog", {}, CollectorOnBrokersHost("watch", broker, job, flags)};
}

Helper PageHelper(const Address& broker, const std::string& job, std::vector<std::string> flags,
                  bool on_any_host) {
  const std::string token = Setting(kTokenVariable).value_or(NewKeyText().substr(0, 32));
  flags.push_back(fmt::format("--since={}", time(nullptr)));
  return {
      "page", {}, [token, run = CollectorOnBrokersHost("serve", broker, job, flags, on_any_host)] {
        setenv(kTokenVariable, token.c_str(), 1);
        run();
      }};
}

void ListJob(const ListedJob& job, std::optional<JobListing>& listing) {
  try {
    listing.emplace(job);
  } catch (const Error& error) {
    Warn(fmt::format("{}; until then, give collector --broker {}", error.what(),
                     job.broker.ToString()));
  }
}

std::string RandomId() {
  std::random_device random;
  return fmt::format("hangscope-{:08x}{:08x}", random(), random());
}

}  // namespace hangscope
