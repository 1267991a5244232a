// `hangscope-agent BROKER JOB AGENT_ID [invited] [PID:RANK:WORLD_SIZE...]`, which only `hangscope`
// starts; the last are the ranks that it has attached to. Descriptor 3 is the socket on which
// probes connect. Standard input is a line to `hangscope`, and ends when that does.
#include <malloc.h>

#include <span>
#include <thread>

#include "broker/client/agent_session.h"
#include "rank_agent/agent/handlers.h"
#include "rank_agent/agent/processes/lost_hooks.h"
#include "rank_agent/inspect/proc/access.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

constexpr int kProbeSocketFd = 3;

std::map<pid_t, RankClaim> ParseAttached(std::span<char*> words) {
  std::map<pid_t, RankClaim> ranks;
  for (const char* word : words) {
    const auto number = [fields = Split(word, ':')](size_t i) {
      return static_cast<int32_t>(ParseInteger(fields.at(i)).value());
    };
    ranks[number(0)] = {number(1), number(2)};
  }
  return ranks;
}

[[noreturn]] void Run(const Address& broker, const std::string& job, const std::string& id,
                      const std::map<pid_t, RankClaim>& attached, bool invited) {
  RaiseDescriptorLimit();
  // Each request has threads of its own, and each arena would keep its largest answer's memory.
  mallopt(M_ARENA_MAX, 2);
  if (attached.empty()) AskAncestorThrough(STDIN_FILENO);
  std::optional<RankTracker> tracker;
  AgentSession session({
      .broker = broker,
      .job = job,
      .agent = id,
      .host = HostName(),
      .on_request =
          [&](const std::shared_ptr<Answer>& answer) {
            std::thread([&tracker, answer] { Dispatch(answer, *tracker); }).detach();
          },
      .on_welcome =
          [&] {
            if (!attached.empty())
              send(STDIN_FILENO, &kAgentWelcomed, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
          },
      .on_trouble = [](const std::string& trouble) { Warn(trouble); },
  });
  tracker.emplace(getppid(), attached, invited, UniqueFd(kProbeSocketFd),
                  [&](const std::vector<RankInfo>& ranks) {
                    session.Publish(ranks);
                    if (attached.empty()) WarnOfLostHooks(ranks);
                  });
  std::thread([&] { tracker->Run(); }).detach();
  WatchDevices();
  std::thread([&] {
    for (LauncherNews news{}; read(STDIN_FILENO, &news, sizeof(news)) > 0;) tracker->Tell(news);
    tracker->Current();  // So that the broker hears of the last exits.
    session.Stop();
    // In case ZeroMQ is stuck resolving a name.
    std::this_thread::sleep_for(std::chrono::seconds(1));
    _exit(0);
  }).detach();

  tracker->Current();  // So that the hello lists the ranks.
  session.Run();
  FlushBus();
  _exit(0);  // Handlers may be blocked for good, so nothing is destroyed under them.
}

}  // namespace
}  // namespace hangscope

int main(int argc, char** argv) {
  if (argc < 4) {
    hangscope::Warn("the agent is started by `hangscope -- COMMAND`, not by hand");
    return hangscope::kExitCannotRun;
  }
  const bool invited = argc > 4 && std::string_view(argv[4]) == hangscope::kInvitedWord;
  hangscope::Run(hangscope::Address::Parse(argv[1]), argv[2], argv[3],
                 hangscope::ParseAttached({argv + (invited ? 5 : 4), argv + argc}), invited);
}
