#include "collector/cli/find_broker.h"

#include "broker/client/job_directory.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {

Address FindBroker(const std::string& chosen) {
  constexpr size_t kCommandShown = 60;
  if (!chosen.empty()) return Address::Parse(chosen);
  if (const auto setting = Setting("HANGSCOPE_BROKER")) return Address::Parse(*setting);
  const std::vector<ListedJob> jobs = RunningJobs();
  if (jobs.size() == 1) return jobs.front().broker;
  if (jobs.empty()) {
    throw Error(
        "no job of yours runs on this host: start one with `hangscope -- COMMAND`, or "
        "name its broker with --broker HOST:PORT");
  }
  std::vector<std::string> choices;
  choices.reserve(jobs.size());
  for (const auto& [broker, job, command] : jobs) {
    // The end of a command, with the script and its arguments, tells jobs apart best.
    const std::string shown = command.size() <= kCommandShown
                                  ? command
                                  : "..." + command.substr(command.size() - kCommandShown);
    choices.push_back(fmt::format("--broker {} (job {}: {})", broker.ToString(), job, shown));
  }
  throw Error("{} jobs of yours run on this host; choose {}", jobs.size(), Join(choices, " or "));
}

}  // namespace hangscope
