#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "broker/client/job_directory.h"
#include "broker/client/key.h"
#include "rank_agent/inspect/proc/access.h"
#include "rank_agent/inspect/proc/rank_claim.h"
#include "rank_agent/launcher/doctor/checks.h"
#include "rank_agent/launcher/doctor/child.h"
#include "rank_agent/launcher/installation.h"
#include "rank_agent/launcher/rendezvous.h"
#include "rank_agent/probe/switches.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope::doctor {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using enum Outcome;

Rendezvous RendezvousOf(const DoctorOptions& options) {
  return FindRendezvous(options.broker, options.command, ReadEnvironment(getpid()), getppid());
}

Address BrokerAddress(const DoctorOptions& options) {
  return RendezvousOf(options).broker.value_or(Address{"127.0.0.1", 0});
}

bool BrokerIsElsewhere(const DoctorOptions& options) try {
  return !IsLocal(BrokerAddress(options));
} catch (const Error&) {
  return false;  // The broker's own check says why.
}

// Not in read(), which on a socket is a call that we never pause.
int WaitForInput() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, -1);
}

Check CheckMissingKey(const DoctorOptions& options, const fs::path& path) {
  if (BrokerIsElsewhere(options)) {
    return {
        kFailed,
        fmt::format("there is none at {}, and the broker is on another host", path.string()),
        "Run `hangscope keygen` on the broker's host and, unless the two share that folder, copy "
        "the file here."};
  }
  fs::path folder = fs::absolute(path).parent_path();
  while (access(folder.c_str(), F_OK) != 0 && folder.has_relative_path())
    folder = folder.parent_path();
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored) || access(folder.c_str(), W_OK | X_OK) != 0) {
    const bool takes_own = RendezvousOf(options).one_host && !Setting("HANGSCOPE_KEY_FILE");
    return {takes_own ? kWarning : kFailed,
            fmt::format("there is none at {}, and none can be made in {}{}", path.string(),
                        folder.string(), takes_own ? ", so only a job on one host is watched" : ""),
            "Point HANGSCOPE_KEY_FILE at a place that you can write."};
  }
  return {kOk, fmt::format("the first job will make {}; every node needs that same file",
                           path.string())};
}

}  // namespace

Check CheckInstallation() {
  for (const char* file :
       {"hangscope-agent", "../lib/libhangscope.so", "../lib/hangscope/sitecustomize.py"})
    InstalledFile(file);
  for (const std::string name : {"broker", "collector"}) {
    Child program({InstalledFile(name), "--version"});
    if (program.Finish(30s) != 0 ||
        !program.Output().starts_with(fmt::format("{} {}", name, Version()))) {
      return {kFailed, fmt::format("`{} --version` says '{}'", name, program.LastLine()),
              "Build or install hangscope again, and check that LD_LIBRARY_PATH shadows none of "
              "its libraries."};
    }
  }
  if (probe::Disabled().value_or(true))
    return {kWarning, "HANGSCOPE_DISABLE is set, so jobs run without hangscope", "Unset it."};
  return {kOk, fmt::format("hangscope {} in {}", Version(), InstalledFile("."))};
}

// The agent is a rank's sibling, and the launcher its ancestor.
Check CheckPermission() {
  const Child rank(WaitForInput);
  OpenMemory(rank.Pid());
  // In a child, since a pause leaves a thread behind that later forks must not inherit.
  Child launcher([] {
    const Child its_rank(WaitForInput);
    OpenMemory(its_rank.Pid());
    return PausedThread::Try(its_rank.Pid(), its_rank.Pid()) ? 0 : 1;
  });
  if (launcher.Finish(30s) != 0) {
    return {kWarning, "stacks can be read, but not the native frames of a running thread",
            "Allow the ptrace system call; in a container, with --cap-add SYS_PTRACE."};
  }
  Child agent([&] { return OpenMemory(rank.Pid()) ? 0 : 1; });
  if (agent.Finish(30s) == 0) return {kOk, "stacks can be read, by `attach` too"};
  return {kOk, "stacks can be read under the launcher and after start(). For `attach`, " +
                   agent.LastLine()};
}

Check CheckKey(const DoctorOptions& options) {
  const fs::path path = KeyPath();
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 && errno != EACCES) return CheckMissingKey(options, path);
  LoadKey();
  if ((file.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return {kWarning,
            fmt::format("other users can read or change {}, and so reach your jobs", path.string()),
            "Make it yours alone, with `chmod 600`."};
  }
  return {kOk, path.string()};
}

Check CheckBroker(const DoctorOptions& options) {
  const Address address = BrokerAddress(options);
  const std::string place = address.ToString();
  const bool local = IsLocal(address);
  const Listener listener = address.port == 0 ? Listener::kNone : Knock(address);
  if (listener == Listener::kForeign) throw Error("{}", ExplainRejection(address, listener));
  if (listener == Listener::kZeroMq) {
    Child status({InstalledFile("collector"), "status", "--broker", place});
    if (status.Finish(60s).value_or(kExitCannotRun) == kExitCannotRun)
      throw Error("{}", status.LastLine().substr(status.LastLine().find(' ') + 1));
    return {kOk, fmt::format("one runs at {}, and accepts the key", place)};
  }
  if (!local) {
    return {kWarning, fmt::format("nothing answers at {}, which is on another host", place),
            "If the job runs there already, let that port through the firewall, or choose another "
            "with --broker."};
  }
  const UniqueFd socket = Listen(address);
  if (!socket)
    throw Error("the port of {} is taken: choose another with --broker HOST:PORT", place);
  if (address.port == 0)
    return {kOk,
            fmt::format(
                "a job on one node gets a free port of {}; for several, give the command after --",
                address.host)};
  return {kOk, fmt::format("it will listen at {}, which is free", place)};
}

Check CheckJobList() {
  return {kOk, Count(RunningJobs().size(), "job") + " of yours on this host"};
}

// Our programs raise their soft limit to the hard one.
Check CheckDescriptors() {
  constexpr rlim_t kLeast = 256;
  constexpr rlim_t kReserve = 64;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const std::string remedy =
      "Raise the hard limit, `ulimit -Hn`: nofile in /etc/security/limits.conf, LimitNOFILE under "
      "systemd, or --ulimit nofile= for a container.";
  if (limit.rlim_max < kLeast)
    return {kFailed,
            fmt::format("the hard limit is {}, and hangscope needs {}", limit.rlim_max, kLeast),
            remedy};
  const rlim_t agents = limit.rlim_max - kReserve;
  const std::string detail = fmt::format(
      "the hard limit of {} lets a broker here serve about {} agents", limit.rlim_max, agents);
  const Rank ranks = ClaimOf(ReadEnvironment(getpid())).value_or(RankClaim{}).world_size;
  if (static_cast<rlim_t>(ranks) > agents)
    return {kWarning, fmt::format("{}, too few if each of {} ranks has its own", detail, ranks),
            remedy};
  return {kOk, detail};
}

}  // namespace hangscope::doctor
