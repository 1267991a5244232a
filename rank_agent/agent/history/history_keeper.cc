#include "rank_agent/agent/history/history_keeper.h"

#include <ctime>
#include <random>
#include <thread>

#include "rank_agent/agent/handlers.h"
#include "rank_agent/agent/history/rank_historian.h"
#include "rank_agent/inspect/proc/counters.h"
#include "rank_agent/inspect/proc/process.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr double kUsualPauseSeconds = 0.2;
constexpr double kLongestPauseSeconds = 1;
// Of a core, for each rank. Deep stacks and many collectives are sampled less often.
constexpr double kMostCost = 0.0008;

double OwnCpuSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

void ToBrokersClock(int64_t offset_ns, StepHistory& history) {
  for (int64_t* time : {&history.started_ns, &history.taken_ns, &history.last_round_ns}) {
    if (*time != 0) *time -= offset_ns;
  }
  for (StepSpan& span : history.spans) {
    span.begin_ns -= offset_ns;
    span.end_ns -= offset_ns;
  }
  for (SpotSample& sample : history.recent.samples) sample.time_ns -= offset_ns;
}

}  // namespace

void HistoryKeeper::Run(ProcessTracker& tracker) {
  // A regular rate would keep meeting the same part of a regular step.
  std::minstd_rand random(std::random_device{}());
  std::uniform_real_distribution<double> jitter(0.5, 1.5);
  Instant load_read;
  double cost = 0;
  for (double spent = OwnCpuSeconds();;) {
    const auto view = tracker.Latest();
    std::vector<std::shared_ptr<RankHistorian>> living;
    for (const auto& [slot, rank] : view->ranks) {
      if (auto historian = Of(rank); historian && !rank.info.Exited())
        living.push_back(std::move(historian));
    }
    for (const auto& historian : living) historian->Sample();
    if (!living.empty() && Clock::now() - load_read >= 2500ms) {
      load_read = Clock::now();
      const float foreign_seconds = ForeignSeconds(*view);
      for (const auto& historian : living) historian->ReadLoad(foreign_seconds);
    }
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(historians_, [&](const auto& one) { return !view->ranks.contains(one.first); });
    }
    const double before = std::exchange(spent, OwnCpuSeconds());
    cost += (spent - before - cost) / 16;
    const double pause = living.empty() ? kLongestPauseSeconds / 2
                                        : cost / kMostCost / static_cast<double>(living.size());
    std::this_thread::sleep_for(
        FromSeconds(jitter(random) * std::clamp(pause, kUsualPauseSeconds, kLongestPauseSeconds)));
  }
}

std::shared_ptr<RankHistorian> HistoryKeeper::Of(const LocalRank& rank) {
  const std::lock_guard lock(mutex_);
  if (historians_.contains(rank.info.slot)) return historians_.at(rank.info.slot);
  if (!rank.probe || rank.info.Exited() || (!rank.info.joined && rank.probe->Logs().reports == 0))
    return nullptr;
  return historians_[rank.info.slot] = std::make_shared<RankHistorian>(rank);
}

float HistoryKeeper::ForeignSeconds(const ProcessTracker::View& view) {
  int64_t foreign_ns = ReadHostCpuNs();
  for (const ProcessInfo& process : view.all) {
    const ProcessStat stat = ReadStat(process.pid).value_or(ProcessStat{});
    foreign_ns -= stat.cpu_ns + stat.reaped_cpu_ns;
  }
  const int64_t before = std::exchange(foreign_ns_, foreign_ns).value_or(foreign_ns);
  return static_cast<float>(std::max<int64_t>(foreign_ns - before, 0)) / 1e9F;
}

void HandleHistory(const Work& work) {
  std::vector<StepHistory> histories;
  for (const LocalRank& rank : work.ranks) {
    const auto historian = work.histories.Of(rank);
    std::optional<StepHistory> history = historian ? historian->History() : std::nullopt;
    if (!history) continue;
    history->rank = rank.number;
    ToBrokersClock(work.answer->Time().WallOffset().offset_ns, *history);
    histories.push_back(std::move(*history));
  }
  work.answer->Send(work.answer->Ranks(), Encode(histories));
}

}  // namespace hangscope
