#include "rank_agent/agent/handlers.h"
#include "rank_agent/agent/profile_builder.h"
#include "schemas/codec.h"
#include "schemas/system.h"

namespace hangscope {
namespace {

using std::chrono::nanoseconds;

// About 50 MB of the agent's memory.
constexpr size_t kMaxProfileSize = 1 << 20;

std::vector<ProfileBuilder::ThreadSample> SampleThreads(PythonReader& reader) {
  std::vector<ProfileBuilder::ThreadSample> sample;
  for (const PythonReader::Thread& thread : reader.Threads()) {
    try {
      sample.push_back({thread, reader.ReadFrames(thread)});
    } catch (const TornRead&) {
      if (thread.main) throw;  // Any other thread has most likely just ended.
    }
  }
  return sample;
}

void Profile(const LocalRank& rank, const ProfileQuery& query, Answer& answer) {
  const Instant start = answer.Time().FromBrokerNs(query.start_ns);
  const Instant end = start + nanoseconds(query.duration_ns);
  const Duration period = FromSeconds(1.0 / query.rate_hz);
  const ProcessView process(rank.info.pid);
  PythonReader reader(process);
  ProfileBuilder builder;
  RankProfile profile{rank.info.rank, HostName(), rank.info.pid};
  Instant now = start;
  // Ticks stay on one grid, so that all ranks are sampled at the same moments.
  for (Instant tick = start; profile.cut_short.empty();
       tick = start + ((now - start) / period + 1) * period) {
    if (!answer.SleepUntil(std::min(tick, end))) return;
    now = std::min(Clock::now(), end);
    if (now == end) break;
    try {
      builder.Add(Nanoseconds(now - start), SampleThreads(reader));
      ++profile.samples;
    } catch (const TornRead&) {
    } catch (const Error& error) {
      profile.cut_short = error.what();
    }
    if (builder.Size() > kMaxProfileSize) profile.cut_short = "the profile reached its size limit";
  }
  if (profile.samples == 0) {
    throw Error("{}", profile.cut_short.empty() ? "the window was over before sampling could begin"
                                                : profile.cut_short);
  }
  profile.missed_samples = std::max<int64_t>((now - start) / period - profile.samples, 0);
  builder.Finish(Nanoseconds(now - start), profile);
  profile.frames = reader.Frames();
  answer.Send({rank.info.rank}, Encode(profile));
}

}  // namespace

void HandleProfile(const Work& work) {
  const auto query = Decode<ProfileQuery>(work.answer->Arguments());
  const Answer& answer = *work.answer;
  const int64_t now_ns = answer.Time().ToBrokerNs(Clock::now());
  const int64_t longest_ns = Nanoseconds(std::chrono::seconds(kMaxProfileSeconds));
  if (query.rate_hz < 1 || query.rate_hz > kMaxProfileRateHz || query.duration_ns <= 0 ||
      query.duration_ns > longest_ns || query.start_ns < now_ns - longest_ns ||
      query.start_ns > answer.Time().ToBrokerNs(answer.Deadline()) - query.duration_ns) {
    throw Error("the profile's window or rate is out of bounds, or ends after --timeout");
  }
  ForEachRank(work, [query, answer = work.answer](const LocalRank& rank) {
    Profile(rank, query, *answer);
  });
}

}  // namespace hangscope
