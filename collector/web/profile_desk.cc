#include "collector/web/profile_desk.h"

#include <thread>

#include "collector/gather/files/gzip.h"
#include "collector/report/words/naming.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

constexpr size_t kRunsKept = 4;

ProfileReport Take(ProfileRun& run, const Address& broker, Duration timeout) {
  const ProfileQuery& query = run.order.query;
  LiveJob job(broker, run.order.ranks, timeout, ScopeOf(run.order.world, run.order.ranks));
  if (query.torch) job.SetTimeout(std::max(timeout, TimeToExport(query)));
  ProfileReport report = TakeProfile(job, query, run.profile, [&](double fraction, size_t count) {
    run.fraction = fraction;
    run.received = count;
  });
  run.received = report.summary.ranks.size();
  report.ranks_in_trace = run.profile.Choose(report.diagnosis.Implicated(), kMostTraceBytes);
  return report;
}

}  // namespace

ProfileOrder ProfileOrder::Of(const HttpRequest& request, double seconds, bool torch) {
  seconds = request.Number("duration", seconds, 0.01, kMaxProfileSeconds);
  return {{.duration_ns = Nanoseconds(FromSeconds(seconds)),
           .rate_hz = static_cast<int32_t>(request.Number("rate", 100, 1, kMaxProfileRateHz)),
           .timeline = true,
           .native = request.Flag("native"),
           .torch = request.Flag("torch", torch),
           .gpu = request.Flag("gpu")},
          request.Ranks(),
          request.Text("world")};
}

std::shared_ptr<const ProfileRun> ProfileDesk::Start(const ProfileOrder& order,
                                                     const Address& broker, Duration timeout) {
  const std::lock_guard lock(mutex_);
  if (!runs_.empty() && !runs_.back()->Over()) {
    const ProfileOrder& running = runs_.back()->order;
    if (Encode(running.query) == Encode(order.query) && running.ranks == order.ranks &&
        running.world == order.world)
      return runs_.back();
    throw HttpError(kConflict, "another profile is being taken: try again when it is over");
  }
  const auto run = std::make_shared<ProfileRun>();
  run->id = WallNs() / 1'000'000;
  run->order = order;
  // The task's state outlives it in the run, so it must not own the run in its turn.
  std::packaged_task<ProfileReport()> task(
      [&its_run = *run, broker, timeout] { return Take(its_run, broker, timeout); });
  run->report = task.get_future();
  std::thread(std::move(task)).detach();
  runs_.push_back(run);
  if (runs_.size() > kRunsKept) runs_.pop_front();
  return run;
}

std::shared_ptr<const ProfileRun> ProfileDesk::Find(int64_t id) {
  const std::lock_guard lock(mutex_);
  for (auto run = runs_.rbegin(); run != runs_.rend(); ++run) {
    if (id == 0 || (*run)->id == id) return *run;
  }
  return nullptr;
}

HttpResponse TraceResponse(const std::shared_ptr<const ProfileRun>& run,
                           const std::optional<RankSet>& ranks) {
  if (!run->Over()) throw HttpError(kConflict, "the profile is still being taken");
  const ProfileReport& report = run->report.get();
  const RankSet chosen = ranks.value_or(report.ranks_in_trace);
  if (const RankSet absent = chosen - report.summary.ranks; !absent.empty() || chosen.empty())
    throw HttpError(kNotFound, "the profile has nothing from {}",
                    ranks ? absent.Label() : "any rank");
  if (chosen.size() > kMostRanksInTrace)
    throw HttpError(kBadRequest, "a trace holds at most {} ranks", kMostRanksInTrace);
  return {.type = "application/gzip",
          .file_name =
              chosen.size() == 1 ? fmt::format("rank_{}.json.gz", chosen.First()) : "trace.json.gz",
          .stream = [run, chosen](const HttpResponse::Sink& sink) {
            const Naming naming(run->report.get().diagnosis.worlds);
            const ByteSink gzip = Gzipped(sink);
            run->profile.Write(chosen, [&](std::string_view text) {
              if (!text.empty()) gzip(text);
            });
            gzip("");
          }};
}

}  // namespace hangscope
