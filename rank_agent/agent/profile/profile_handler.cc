#include <ctime>
#include <thread>

#include "rank_agent/agent/handlers.h"
#include "rank_agent/agent/profile/profile_builder.h"
#include "rank_agent/agent/profile/profile_window.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// About 50 MB of the agent's memory.
constexpr size_t kMaxProfileSize = 1 << 20;
constexpr int64_t kUsagePeriodNs = 50'000'000;

void SampleUsage(int64_t offset_ns, RankProfile& profile) {
  if (!profile.usage.empty() &&
      profile.usage.back().offset_ns / kUsagePeriodNs == offset_ns / kUsagePeriodNs)
    return;
  // /proc counts CPU time in steps of 10 ms.
  clockid_t clock{};
  timespec cpu{};
  const auto stat = ReadStat(profile.pid);
  if (stat && clock_getcpuclockid(profile.pid, &clock) == 0 && clock_gettime(clock, &cpu) == 0)
    profile.usage.push_back(
        {offset_ns, cpu.tv_sec * 1'000'000'000 + cpu.tv_nsec, stat->memory_bytes});
}

// Returns whether anybody still wants the profile.
bool SampleStacks(ProfileWindow& window, StackSampler& sampler) {
  RankProfile& profile = window.profile;
  const Duration period = FromSeconds(1.0 / window.query.rate_hz);
  const Instant start = window.start;
  ProfileBuilder builder;
  if (!window.SleepUntil(start)) return false;
  const int64_t starved_ns = ReadStarvedNs(profile.pid, profile.pid);
  Instant now = start;
  // Ticks stay on one grid, so that all ranks are sampled at the same moments.
  for (Instant tick = start; profile.cut_short.empty();
       tick = start + ((now - start) / period + 1) * period) {
    if (!window.SleepUntil(tick)) return false;
    now = std::min(Clock::now(), window.end);
    if (now == window.end) break;
    try {
      const auto sample = sampler.Sample();
      builder.Add(Nanoseconds(now - start), sample);
      const Rest rest =
          sample.empty() ? Rest::kNone : RestOf(profile.pid, static_cast<pid_t>(sample[0].id));
      if (profile.rests.empty() || profile.rests.back().rest != rest)
        profile.rests.push_back({Nanoseconds(now - start), rest});
      ++profile.samples;
    } catch (const TornRead&) {
    } catch (const Error& error) {
      profile.cut_short = error.what();
      window.rank_gone = true;
    }
    if (window.query.timeline) SampleUsage(Nanoseconds(now - start), profile);
    if (builder.Size() > kMaxProfileSize) profile.cut_short = "the profile reached its size limit";
  }
  profile.missed_samples = std::max<int64_t>((now - start) / period - profile.samples, 0);
  builder.Finish(Nanoseconds(now - start), profile);
  profile.starved_ns = std::max<int64_t>(ReadStarvedNs(profile.pid, profile.pid) - starved_ns, 0);
  profile.frames = sampler.Frames();
  return true;
}

}  // namespace

void SendProfile(const LocalRank& rank, const ProfileQuery& query, Answer& answer) {
  StackSampler sampler(rank.info.pid, query.native);
  if (!query.timeline && !sampler.Note().empty()) throw Error("{}", sampler.Note());
  ProfileWindow window(rank, query, answer);
  {
    std::vector<std::jthread> parts;
    const auto start = [&](void (*record)(ProfileWindow&)) {
      parts.emplace_back([&window, record] {
        try {
          record(window);
        } catch (const std::exception& error) {
          window.Note(error.what());
        }
      });
    };
    const bool is_rank = rank.info.role == Role::kRank;
    if (query.timeline && is_rank) start(RecordCollectives);
    if (query.timeline) start(RecordRanges);
    if (query.torch && is_rank) start(RecordTorch);
    // CUPTI has room for one, and torch.profiler records the kernels itself.
    if (query.gpu && !query.torch && is_rank) start(RecordGpu);
    if (query.gpu && query.torch)
      window.Note("--gpu gave way to --torch, which records kernels too");
    if (!SampleStacks(window, sampler)) return;
  }
  RankProfile& profile = window.profile;
  if (profile.samples == 0) {
    if (window.rank_gone) throw Error("{}", profile.cut_short);
    // A loaded host can miss a short window, in which the rank's own records still hold.
    profile.cut_short = "the window was over before it could begin";
    if (!query.timeline) throw Error("{}", profile.cut_short);
  }
  // The clocks may have drifted apart, or one been set, since we took their difference.
  const ClockOffset later = answer.Time().WallOffset();
  profile.clock.error_ns = std::max(
      profile.clock.error_ns, std::abs(later.offset_ns - profile.clock.offset_ns) + later.error_ns);
  answer.Send({rank.number}, Encode(profile));
}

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
  AnswerForEachRank(work, [query, answer = work.answer](const LocalRank& rank) {
    SendProfile(rank, query, *answer);
  });
}

}  // namespace hangscope
