#include "rank_agent/launcher/services.h"

#include "rank_agent/ipc/wire.h"
#include "rank_agent/launcher/helper_programs.h"
#include "rank_agent/launcher/nccl_plugin.h"
#include "rank_agent/launcher/rendezvous.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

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

}  // namespace

Services::Services(const LaunchOptions& options, const std::vector<std::string>& command)
    : grace_(FromSeconds(8 + options.hook_seconds)),
      has_watchdog_(!options.no_watchdog),
      has_page_(!options.page_flags.empty()) {
  const Rendezvous rendezvous =
      options.rendezvous
          ? *options.rendezvous
          : FindRendezvous(options.broker, command, ReadEnvironment(getpid()), getppid());
  if (!rendezvous.caveat.empty()) Warn(rendezvous.caveat);
  Address broker = rendezvous.broker.value_or(Address{"127.0.0.1", 0});
  const std::string id = RandomId();
  job_environment_ = EnvironmentFor(id);
  job_environment_["HANGSCOPE_LAUNCHER_HTTP"] = options.http;
  if (options.nccl) AddNcclPlugin(job_environment_);
  helpers_.push_back(
      BrokerHelper(broker, rendezvous.job, rendezvous.on_every_interface, rendezvous.one_host));
  helpers_.push_back(AgentHelper(broker, rendezvous.job, id, options.attached).value());
  if (has_watchdog_)
    helpers_.push_back(WatchdogHelper(broker, rendezvous.job, options.watch_flags));
  if (has_page_)
    helpers_.push_back(
        PageHelper(broker, rendezvous.job, options.page_flags, !options.attached.empty()));
  ListJob({broker, rendezvous.job, Join(command, " ")}, listing_);
}

}  // namespace hangscope
