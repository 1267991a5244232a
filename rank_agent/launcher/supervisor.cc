#include "rank_agent/launcher/supervisor.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "rank_agent/inspect/proc/access.h"
#include "schemas/base/system.h"
#include "schemas/payloads/ending.h"

namespace hangscope {

using namespace std::chrono_literals;

namespace {

// Its parent may reap it before we wake. From Linux 6.15, its pidfd then still has the status.
std::optional<int> StatusOfEnded(pid_t pid, const UniqueFd& pidfd) {
  if (const auto stat = ReadStat(pid)) return stat->wait_status;
  // PIDFD_INFO_EXIT, pidfd_info and PIDFD_GET_INFO, which the headers that we build with lack.
  constexpr uint64_t kExit = 1 << 3;
  struct {
    uint64_t mask = kExit;
    char ids[52] = {};
    int32_t wait_status = 0;
  } info;
  if (ioctl(pidfd.Get(), _IOWR(0xFF, 11, decltype(info)), &info) != 0 || (info.mask & kExit) == 0)
    return std::nullopt;
  return info.wait_status;
}

}  // namespace

UniqueFd WatchSignals() {
  sigset_t all;
  sigfillset(&all);
  UniqueFd signals(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals) throw Error("cannot watch signals ({})", ErrnoText());
  return signals;
}

bool Supervisor::Tend(Instant wake, int other) {
  Service& agent = services_.Agent();
  Service& watchdog = services_.Watchdog();
  for (Service& service : services_.All()) {
    const Instant started = service.Started();
    wake = std::min(wake, service.OnTime(Clock::now()));
    if (&service != &agent || service.Started() == started) continue;
    for (const LauncherNews& news : told_)
      send(agent.Line(), &news, sizeof(news), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  std::vector<pollfd> events = {{other, POLLIN, 0},
                                {agent.Line(), POLLIN, 0},
                                {watchdog.Line(), POLLIN, 0},
                                {signals_.Get(), POLLIN, 0}};
  for (const auto& [pid, pidfd] : ranks_) events.push_back({pidfd.Get(), POLLIN, 0});
  poll(events.data(), events.size(), MillisecondsUntil(wake));
  auto event = events.end() - std::ssize(ranks_);
  std::erase_if(ranks_, [&](const auto& rank) {
    if ((event++)->revents == 0) return false;
    if (const auto status = StatusOfEnded(rank.first, rank.second))
      TellAgent({LauncherNews::kRankEnded, rank.first, *status});
    return true;
  });
  // First, since the agent's news may give the watchdog another line.
  if (events[2].revents == POLLIN) HearWatchdog();
  if (events[2].revents > POLLIN) watchdog.OnLineClosed();
  if (events[1].revents == POLLIN) HearAgent();
  if (events[1].revents > POLLIN) agent.OnLineClosed();
  HearSignals();
  Reap();
  return events[0].revents != 0;
}

void Supervisor::HearWatchdog() {
  Service& watchdog = services_.Watchdog();
  if (char milestone = 0; recv(watchdog.Line(), &milestone, 1, MSG_DONTWAIT) == 1)
    watchdog.OnMilestone(static_cast<Service::Milestone>(milestone));
}

void Supervisor::HearSignals() {
  signalfd_siginfo received{};
  while (signals_ && read(signals_.Get(), &received, sizeof(received)) > 0) {
    if (Ending{.signal = static_cast<int>(received.ssi_signo)}.Requested()) {
      asked_to_end_ = true;
      TellAgent({LauncherNews::kAskedToEnd});
    }
    if (received.ssi_signo != SIGCHLD && on_signal) on_signal(received);
  }
}

void Supervisor::HearAgent() try {
  const int line = services_.Agent().Line();
  AgentNews news;
  if (recv(line, &news, sizeof(news), MSG_PEEK | MSG_DONTWAIT) != sizeof(news))
    return ServeAsAncestor(line);
  recv(line, &news, sizeof(news), MSG_DONTWAIT);
  if (news.kind == AgentNews::kReported) services_.Agent().OnMilestone(Service::kConnected);
  has_had_ranks_ |= news.kind == AgentNews::kWatchRank;
  if (leaving_) return;
  ordered_to_end_ |= news.kind == AgentNews::kEndTheJob;
  if (news.kind == AgentNews::kStoreIsAt) services_.LearnStore(Address::Parse(news.address));
  if (news.kind == AgentNews::kBrokerIsAt)
    services_.FollowBroker(Address::Parse(news.address), news.number);
  if (news.kind != AgentNews::kWatchRank) return;
  if (UniqueFd pidfd{static_cast<int>(syscall(SYS_pidfd_open, news.number, 0))})
    ranks_[static_cast<pid_t>(news.number)] = std::move(pidfd);
} catch (const Error&) {
  // A rank has named a store that is no address, so the services stay where they are.
}

bool Supervisor::TakeOrderToEnd() {
  if (!ordered_to_end_ || std::exchange(order_taken_, true)) return false;
  TellAgent({LauncherNews::kAskedToEnd});
  return true;
}

void Supervisor::TellAgent(LauncherNews news) {
  constexpr size_t kMostKept = 128;  // The line holds about twice as many.
  news.time_ns = WallNs();
  failed_ |= news.wait_status != 0;
  told_.push_back(news);
  if (told_.size() > kMostKept) told_.pop_front();
  send(services_.Agent().Line(), &news, sizeof(news), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Supervisor::Reap() {
  int status = 0;
  // Other threads of ours pause ranks' threads for the agent, and handle those stops themselves.
  constexpr int kOptions = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, kOptions)) > 0;) {
    auto* const service = std::ranges::find(services_.All(), pid, &Service::Pid);
    if (service == services_.All().end()) {
      if (on_child) on_child(pid, status);
    } else if (WIFEXITED(status) || WIFSIGNALED(status)) {
      service->OnChildEnded(status, Clock::now());
    }
  }
}

void Supervisor::DismissServices(Duration watchdogs_grace, Duration linger) {
  constexpr auto kTimeToComeBack = 2s;
  constexpr auto kTimeToConnect = 4s;
  auto& services = services_.All();
  const auto tend_while = [&](Duration patience, const auto& waiting) {
    for (const Instant end = Clock::now() + patience; waiting() && Clock::now() < end;)
      Tend(std::min(end, Clock::now() + 100ms));
  };
  const auto patient = [&] { return !(impatient && asked_to_end_); };
  leaving_ = true;
  // When memory ran out they were killed before the rank, whose end they are yet to see.
  for (Service& service : services) service.Hurry();
  Tend(Clock::now());
  const Instant revived = std::ranges::max_element(services, {}, &Service::Revived)->Revived();
  tend_while(revived + kTimeToComeBack - Clock::now(), patient);
  // Ranks can fail before these have found the broker, and neither would look for it once
  // dismissed.
  tend_while(kTimeToConnect, [&] {
    return failed_ && has_had_ranks_ && patient() &&
           (services_.Agent().OnItsWayTo(Service::kConnected) ||
            services_.Watchdog().OnItsWayTo(Service::kConnected));
  });

  services_.Watchdog().Dismiss();
  tend_while(watchdogs_grace, [&] { return services_.Watchdog().AtWork() && patient(); });
  for (Service& service : services) service.Dismiss();
  services_.CloseSockets();
  tend_while(linger, [&] { return std::ranges::any_of(services, &Service::Running); });
}

}  // namespace hangscope
