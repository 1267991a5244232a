#include "rank_agent/agent/history/rank_historian.h"

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/stack_sampler.h"
#include "schemas/summary/spots.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// That of no collectives, whose ids are odd.
constexpr uint32_t kReportedPattern = 2;

int64_t StartOf(pid_t pid) {
  const auto stat = ReadStat(pid);
  return WallNs() - (stat ? stat->AgeNs() : 0);
}

}  // namespace

RankHistorian::RankHistorian(const LocalRank& rank)
    : pid_(rank.info.pid), probe_(rank.probe), ledger_(StartOf(pid_)) {}

void RankHistorian::Sample() {
  const std::lock_guard lock(mutex_);
  const Instant now = Clock::now();
  alive_ns_ = WallNs();
  try {
    SampleStack(now);
  } catch (const Error&) {
    // Steps are known without samples.
  }
  if (now - steps_read_ >= 500ms || reports_ > 0) ReadSteps();
}

void RankHistorian::SampleStack(Instant now) {
  constexpr size_t kMostStacks = 4096;
  const double seconds = std::min(Seconds(now - std::exchange(sampled_, now)), 1.0);
  // Its tables grow with all code that was ever seen, and Ray moves a task to another thread.
  if (now - opened_ >= (main_ ? 60s : 10s)) {
    opened_ = now;
    main_.reset();
    spots_.clear();
    if (process_.emplace(pid_).Note().empty()) main_ = process_->MainThread();
  }
  if (!main_) return;
  PythonReader& python = process_->Python();
  Circumstances circumstances{.rest = RestOf(pid_, main_->id), .on_gpu = beats_.OnGpu()};
  const PythonReader::FrameIds frames = python.SampleFrames(*main_->python);
  circumstances.pending =
      circumstances.rest == Rest::kOnFutex && !circumstances.on_gpu && beats_.AnyPending(*probe_);
  const uint64_t key = std::hash<std::string_view>()({reinterpret_cast<const char*>(frames.data()),
                                                      frames.size() * sizeof(uint32_t)}) +
                       2 * static_cast<uint64_t>(circumstances.rest) +
                       (circumstances.pending ? 1 : 0);
  if (spots_.size() > kMostStacks) spots_.clear();
  const auto [spot, added] = spots_.try_emplace(key);
  if (added) {
    Stack stack;
    for (const uint32_t frame : frames) stack.push_back(python.Frames()[frame]);
    spot->second = ledger_.Intern(SpotOf(stack, circumstances));
  }
  ledger_.AddSample({WallNs(), static_cast<float>(seconds), spot->second});
}

void RankHistorian::ReadSteps() try {
  steps_read_ = Clock::now();
  if (probe_->Logs().reports > 0) return ReadReports(probe_->Logs());
  const std::vector<RoundEnd> ends = finder_.Add(beats_.Read(*probe_));
  ledger_.AddRounds(ends, finder_.PatternId(), finder_.Rounds());
} catch (const Error&) {
  // The next read makes up for it, unless the rank is gone or its recorder is of an unknown kind.
}

// A job may report only every tenth step, and may count each epoch's anew.
void RankHistorian::ReadReports(const probe::SharedLogs& logs) {
  const int64_t reports = logs.reports - reports_;
  const int64_t steps = logs.step - reported_step_;
  reports_ += reports;
  reported_step_ += steps;
  const RoundEnd end{logs.reported_ns, steps > 0 ? steps : reports};
  if (reports > 0) reported_rounds_ += end.rounds;
  ledger_.AddRounds({&end, reports > 0 ? 1U : 0U}, kReportedPattern, reported_rounds_);
}

void RankHistorian::ReadLoad(float foreign_seconds) {
  const std::lock_guard lock(mutex_);
  const int64_t starved_ns = ReadStarvedNs(pid_, main_ ? main_->id : pid_);
  const int64_t before = std::exchange(starved_ns_, starved_ns);
  if (before >= 0)
    ledger_.AddLoad(static_cast<float>(std::max<int64_t>(starved_ns - before, 0)) / 1e9F,
                    foreign_seconds);
}

std::optional<StepHistory> RankHistorian::History() {
  const std::unique_lock lock(mutex_, 100ms);
  if (!lock) return std::nullopt;
  ReadSteps();
  StepHistory history = ledger_.Read(alive_ns_);
  if (reports_ > 0) {
    history.step = reported_step_;
    history.reported = true;
    history.rounds_per_step = 1;
  }
  return history;
}

}  // namespace hangscope
