#include "tools/simulator/cluster.h"

#include <sys/epoll.h>

#include <utility>

#include "broker/client/agent_session.h"
#include "schemas/base/compression.h"
#include "schemas/base/system.h"
#include "schemas/bus/codec.h"
#include "tools/simulator/simulated_agent.h"

namespace hangscope::simulator {
namespace {

using namespace std::chrono_literals;

class SimulatedHost {
 public:
  SimulatedHost(Cluster& cluster, Rank agent, int report, int readable)
      : cluster_(cluster),
        name_(fmt::format("node{:05}", agent)),
        report_(report),
        readable_(readable) {
    const Rank first = agent * cluster.ranks_per_agent;
    ranks_.AddRange(first, std::min(first + cluster.ranks_per_agent, cluster.ranks) - 1);
    // So that the first look does not pay for it.
    LookPacker unused({});
    if (Phase& last = cluster.phases.back(); !last.simulation.Moves())
      last.looks.AddSummaries(ranks_, {DepthFor(cluster.ranks)}, 0, unused);
    Watch(session_.Descriptor());
    Connect();
    Scan();
  }

  void Scan() {
    const Simulation& simulation = cluster_.Now().simulation;
    AgentStatus status;
    std::vector<Traceback> tracebacks;
    const bool idle = simulation.IdleAt(WallNs());
    for (const Rank rank : ranks_.ToVector()) {
      ProcessInfo& info = status.processes.emplace_back(simulation.InfoOf(rank));
      info.idle = idle;
      if (!info.ending) continue;
      const Stack frames = simulation.StackOf(rank, 0);
      if (tracebacks.empty() || tracebacks.back().frames != frames) tracebacks.push_back({frames});
      tracebacks.back().slots.push_back(rank);
    }
    using enum AgentSession::Urgency;
    session_.Publish({{Encode(status)}, {tracebacks.empty() ? "" : Compress(Encode(tracebacks))}},
                     DifferOnlyInIdleness(status, status_) ? kCanWait : kUsual);
    status_ = std::move(status);
  }

  void Serve() {
    for (auto event = Connection::Event::kMessage;
         event != Connection::Event::kIdle && !Frozen();) {
      event = session_.Serve(*connection_, cluster_.broker, {});
      if (event != Connection::Event::kClosed) continue;
      // Thousands that connect at once overflow the broker's queue.
      if (welcomed_) _exit(0);
      Connect();
      break;
    }
    due_ = session_.NextDuty();
  }

  bool IsDue(Instant now) const { return now >= due_; }

 private:
  void Watch(int fd) {
    epoll_event event{EPOLLIN | EPOLLET, {.ptr = this}};
    epoll_ctl(readable_, EPOLL_CTL_ADD, fd, &event);
  }

  void Connect() {
    for (const int fd : connection_.emplace(cluster_.broker).Descriptors()) Watch(fd);
  }

  // Its connection stays open, as a dead host's does.
  bool Frozen() const {
    const Phase& phase = cluster_.Now();
    return welcomed_ && phase.fault == Fault::kSilent &&
           ranks_.Contains(phase.simulation.Culprit());
  }

  Cluster& cluster_;
  const std::string name_;
  const int report_;
  const int readable_;
  RankSet ranks_;
  AgentStatus status_;
  bool welcomed_ = false;
  Instant due_;
  std::optional<Connection> connection_;
  AgentSession session_{{
      .broker = cluster_.broker,
      .introduce =
          [this](const Address&, Hello& hello) {
            hello.job = "simulated";
            hello.agent = hello.host = name_;
          },
      .on_request =
          [this](const std::shared_ptr<Answer>& answer) {
            Phase& phase = cluster_.Now();
            AnswerRequest(phase.simulation, phase.looks, name_, answer);
          },
      .on_echo =
          [this](const std::string&) {
            if (!std::exchange(welcomed_, true)) WriteAll(report_, "\n");
          },
      .on_trouble = [this](const std::string& trouble) { WriteAll(report_, trouble + "\n"); },
  }};
};

}  // namespace

Phase& Cluster::Now() {
  return WallNs() < phases.back().begins_ns ? phases.front() : phases.back();
}

void RunAgents(Cluster& cluster, Rank first_agent, Rank end_agent, int report) {
  constexpr auto kTick = 250ms;
  const auto state = [&] {
    return std::pair(&cluster.Now(), cluster.Now().simulation.IdleAt(WallNs()));
  };
  auto scanned = state();
  const int readable = epoll_create1(0);
  std::deque<SimulatedHost> hosts;
  for (Rank agent = first_agent; agent < end_agent; ++agent)
    hosts.emplace_back(cluster, agent, report, readable);
  for (Instant tick = Clock::now();;) {
    if (Clock::now() >= tick) {
      tick = Clock::now() + kTick;
      const auto now = state();
      const bool changed = std::exchange(scanned, now) != now;
      for (SimulatedHost& host : hosts) {
        if (changed) host.Scan();
        if (host.IsDue(tick - kTick)) host.Serve();
      }
    }
    std::array<epoll_event, 512> events;
    const int count = epoll_wait(readable, events.data(), events.size(), MillisecondsUntil(tick));
    for (int i = 0; i < count; ++i) static_cast<SimulatedHost*>(events[i].data.ptr)->Serve();
  }
}

}  // namespace hangscope::simulator
