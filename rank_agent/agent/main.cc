// `hangscope-agent`, which only `hangscope` starts. launcher_line.h has its descriptors, and
// standard input ends when the launcher does.
// It is a process apart because libzmq can abort, and clashes with a job's own copy.
#include <malloc.h>

#include <span>
#include <thread>

#include "rank_agent/agent/broker_search.h"
#include "rank_agent/agent/handlers.h"
#include "rank_agent/agent/history/history_keeper.h"
#include "rank_agent/agent/launcher_link.h"
#include "rank_agent/agent/processes/lost_hooks.h"
#include "rank_agent/inspect/proc/access.h"
#include "schemas/base/compression.h"
#include "schemas/base/system.h"
#include "schemas/bus/codec.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

// BROKER HOME JOB ANY_JOB AGENT LEARNING INVITED [PID:RANK:WORLD_SIZE[:STORE]...]
struct Arguments {
  static constexpr int kLeast = 8;

  explicit Arguments(std::span<char*> words)
      : broker(Address::Parse(words[1])),
        home(Address::Parse(words[2])),
        job(words[3]),
        any_job(*words[4] == '1'),
        id(words[5]),
        learning(static_cast<Learning>(*words[6] - '0')),
        invited(*words[7] == '1') {
    for (const char* word : words.subspan(kLeast)) {
      const auto fields = Split(word, ':');
      const auto number = [&](size_t i) {
        return static_cast<int32_t>(ParseInteger(fields.at(i)).value());
      };
      attached[number(0)] = {number(1), number(2), std::string(fields.size() > 3 ? fields[3] : "")};
    }
  }

  Address broker;
  Address home;
  std::string job;
  bool any_job;
  std::string id;
  Learning learning;
  bool invited;
  std::map<pid_t, Membership> attached;
};

AgentMemory Recall() try {
  const std::string file =
      ReadFile(ProcPath(getpid(), fmt::format("fd/{}", kMemoryFd)), kMaxPartBytes).value_or("");
  return Decode<AgentMemory>(std::string_view(file).substr(std::min(kRunBytes, file.size())));
} catch (const Error&) {
  return {};  // We are the first, or the one before us was killed as it wrote.
}

void Remember(const AgentMemory& memory) {
  const std::string bytes = Encode(memory);
  if (pwrite(kMemoryFd, bytes.data(), bytes.size(), kRunBytes) > 0)
    std::ignore = ftruncate(kMemoryFd, static_cast<off_t>(kRunBytes + bytes.size()));
}

class Agent {
 public:
  explicit Agent(Arguments arguments) : arguments_(std::move(arguments)) {}

  [[noreturn]] void Run() {
    // What happened while there was no agent must be known by the first scan.
    for (LauncherNews news{}; recv(STDIN_FILENO, &news, sizeof(news), MSG_DONTWAIT) > 0;)
      tracker_.Tell(news);
    std::thread([this] { tracker_.Run(); }).detach();
    std::thread([this] { search_.Run(session_, tracker_); }).detach();
    std::thread([this] { histories_.Run(tracker_); }).detach();
    std::thread([this] { HearLauncher(); }).detach();
    WatchDevices({});
    tracker_.Current();  // So that the first report lists the ranks.
    session_.Run();
    FlushBus();
    _exit(0);  // Handlers may be blocked for good, so nothing is destroyed under them.
  }

 private:
  [[noreturn]] void HearLauncher() {
    for (LauncherNews news{}; read(STDIN_FILENO, &news, sizeof(news)) > 0;) tracker_.Tell(news);
    tracker_.Current();  // So that the broker hears of the last exits.
    session_.Stop();
    // In case ZeroMQ is stuck resolving a name.
    std::this_thread::sleep_for(std::chrono::seconds(1));
    _exit(0);
  }

  void Introduce(const Address& broker, Hello& hello) {
    hello.job = arguments_.job;
    hello.any_job = arguments_.any_job;
    hello.agent = arguments_.id;
    hello.host = HostName();
    hello.run = tracker_.RunOfLivingRanks();
    search_.Introduce(broker, hello);
  }

  void OnWelcome(const std::string& run) {
    WriteRun(kMemoryFd, run);
    tracker_.OnContact(run);
    tracker_.Current();
  }

  void OnEcho(const std::string& run) {
    tracker_.OnContact(run);
    if (!std::exchange(reported_, true)) TellLauncher({AgentNews::kReported});
  }

  void OnScan(const AgentMemory& now, bool urgent) {
    if (arguments_.attached.empty()) WarnOfLostHooks(now.status.processes);
    if (now == published_) return;
    Remember(now);
    if (published_) published_->gauges = now.gauges;
    if (now == published_) return;
    const std::string tracebacks = now.tracebacks.empty() ? "" : Compress(Encode(now.tracebacks));
    using enum AgentSession::Urgency;
    const bool can_wait = published_ && DifferOnlyInIdleness(now.status, published_->status);
    session_.Publish({{Encode(AgentStatus{now.status.processes, OwnAddresses()})}, {tracebacks}},
                     urgent     ? kUrgent
                     : can_wait ? kCanWait
                                : kUsual);
    const size_t at_work_before = at_work_.size();
    for (const ProcessInfo& info : now.status.processes) {
      if (info.joined && !info.idle) at_work_.insert(info.slot);
      const bool with_peers = info.joined || info.memberships.back().size > 1;
      if (with_peers && !info.Exited() && watched_.insert(info.slot).second)
        TellLauncher({AgentNews::kWatchRank, info.pid});
    }
    if (at_work_.size() > at_work_before) WatchDevices(now.status.processes);
    published_ = now;
  }

  const Arguments arguments_;
  std::optional<AgentMemory> published_;
  std::set<Slot> watched_;
  std::set<Slot> at_work_;
  bool reported_ = false;
  ProcessTracker tracker_{{arguments_.attached, arguments_.invited, UniqueFd(kServiceSocketFd),
                           Recall(), ReadRun(kMemoryFd), std::bind_front(&Agent::OnScan, this)}};
  HistoryKeeper histories_;
  BrokerSearch search_{{arguments_.home, arguments_.learning, !tracker_.Attached()}};
  AgentSession session_{{
      .broker = arguments_.broker,
      .introduce = std::bind_front(&Agent::Introduce, this),
      .on_request =
          [this](const std::shared_ptr<Answer>& answer) {
            std::thread([this, answer] { Dispatch(answer, tracker_, histories_); }).detach();
          },
      .on_welcome = std::bind_front(&Agent::OnWelcome, this),
      .on_echo = std::bind_front(&Agent::OnEcho, this),
      .on_trouble = [](const std::string& trouble) { Warn(trouble); },
      .refusal_patience = std::chrono::seconds(arguments_.learning == Learning::kIfAlone ? 30 : 0),
  }};
};

}  // namespace
}  // namespace hangscope

int main(int argc, char** argv) {
  using namespace hangscope;
  if (argc < Arguments::kLeast) {
    Warn("the agent is started by `hangscope -- COMMAND`, not by hand");
    return kExitCannotRun;
  }
  RaiseDescriptorLimit();
  // Each request has threads of its own, and each arena would keep its largest answer's memory.
  mallopt(M_ARENA_MAX, 2);
  Arguments arguments({argv, static_cast<size_t>(argc)});
  if (arguments.attached.empty()) AskAncestorThrough(STDIN_FILENO);
  Agent(std::move(arguments)).Run();
}
