// Compares the looks: who has moved, and who works. This is the one definition of working.
#include <algorithm>
#include <deque>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

// Above what loggers and monitors use in the background.
constexpr double kWorkingCpuShare = 0.1;
constexpr double kWorkingBytesPerSecond = 32 << 10;
constexpr double kWorkingFaultsPerSecond = 20;

// What a stack shows, worked out once for all the ranks that have it.
struct Scene {
  explicit Scene(const StackGroup& group) : stack(group.frames), states(group.states) {}

  const Stack& stack;
  const std::vector<ThreadState>& states;
  size_t steady = 0;  // equal where the SteadyFrames are
  bool in_communication = InCommunication(stack);
  bool in_device_wait = InDeviceWait(stack);
  bool native_program = IsNativeProgram(stack);
  bool outside = OutsideCommunication(stack);
  bool awaits_threads = AwaitsOtherThreads(stack);
  bool importing = InImport(stack);
  bool compiling = InCompiler(stack);
};

// One rank in one look.
struct Sighting {
  const Scene* scene = nullptr;
  const Activity* activity = nullptr;
  const Position* position = nullptr;

  bool InCommunication() const { return scene != nullptr && scene->in_communication; }
  Position Where() const { return position == nullptr ? Position() : *position; }
};

bool SameStack(const Sighting& left, const Sighting& right) {
  return left.scene == nullptr || right.scene == nullptr ||
         left.scene->steady == right.scene->steady;
}

bool ReportedProgress(const Sighting& before, const Sighting& after) {
  return before.activity != nullptr && after.activity != nullptr &&
         before.activity->reports != after.activity->reports;
}

bool Moved(const Sighting& before, const Sighting& after) {
  if (ReportedProgress(before, after)) return true;
  const Position then = before.Where();
  const Position now = after.Where();
  if (after.position == nullptr ||
      (then.newest_ns == now.newest_ns && then.unfinished == now.unfinished))
    return false;
  // Another thread's collectives can go on while the main thread stays in one.
  const bool pinned = now.waiting_since_ns != 0 && now.waiting_since_ns == then.waiting_since_ns &&
                      after.InCommunication() && SameStack(before, after);
  return !pinned;
}

// Waits in CUDA, NCCL and MPI spin, and one for `loss.item()` shows no frame of its own.
bool MaySpin(const Sighting& sighting, const Stance* stance) {
  const Scene* scene = sighting.scene;
  if (scene != nullptr && scene->in_device_wait) return true;
  if (scene != nullptr && scene->native_program) return !scene->outside;
  if (stance == nullptr) return sighting.InCommunication();
  return std::ranges::any_of(
      stance->groups, [](const Stance::Group& group) { return TraitsOf(group.kind).waits_spin; });
}

// What is left of its main thread's sleep; 0 if it is in none.
double SleepLeft(const Sighting& sighting, Rank rank) {
  const Scene* scene = sighting.scene;
  if (scene == nullptr || scene->in_communication || sighting.activity == nullptr) return 0;
  for (const ThreadState& state : scene->states) {
    if (state.call.ends_with("nanosleep") && !state.target.IsLockOrKey() &&
        state.ranks.Contains(rank))
      return state.timer_seconds.value_or(0);
  }
  return 0;
}

float AtLeast(double least, double rate) {
  return rate >= least ? static_cast<float>(rate) : 0;
}

class WorkReader {
 public:
  WorkReader(const Snapshot& snapshot, Facts& facts) : snapshot_(snapshot), facts_(facts) {
    looks_.reserve(snapshot.looks.size());
    for (const Look& look : snapshot.looks) looks_.push_back(SightingsOf(look));
    for (const StackGroup& group : snapshot.looks.back().stacks) {
      for (const ThreadState& state : group.states) {
        if (state.target.kind == Resource::kThread) joining_threads_ |= state.ranks;
      }
    }
  }

  void Run() {
    for (Rank rank = 0; rank < std::ssize(facts_.ranks); ++rank) {
      RankFacts& its = facts_.ranks[rank];
      its.activity = looks_.back()[rank].activity;
      for (const std::vector<Sighting>& look : looks_) {
        if (look[rank].scene != nullptr) its.stack = &look[rank].scene->stack;
      }
      if (looks_.size() > 1) Compare(rank);
    }
    // What one sends another receives, while a logger's bytes leave the job.
    facts_.transferring = receiving_.empty() ? RankSet() : receiving_ | sending_;
    for (const Rank rank : (sending_ - facts_.transferring).ToVector())
      facts_.ranks[rank].work.network_bytes = 0;
    facts_.working.yes =
        facts_.Where(facts_.everyone, [](const RankFacts& its) { return its.work != WorkSigns(); });
    facts_.working.no = measured_ - facts_.working.yes - facts_.spinning;
  }

 private:
  std::vector<Sighting> SightingsOf(const Look& look) {
    std::vector<Sighting> sightings(facts_.ranks.size());
    const RankSet& world = facts_.everyone;
    for (const StackGroup& group : look.stacks) {
      // The rules need Python's frames, or else records and the frames of a program without Python.
      const bool recorded = !look.summary.positions.empty() || !look.collectives.empty();
      if (!group.note.empty() && (!recorded || !IsNativeProgram(group.frames))) continue;
      Scene& scene = scenes_.emplace_back(group);
      scene.steady = steady_.try_emplace(SteadyFrames(group.frames), steady_.size()).first->second;
      for (const Rank rank : (group.ranks & world).ToVector()) sightings[rank].scene = &scene;
    }
    for (const Activity& activity : look.activity) {
      if (world.Contains(activity.rank)) sightings[activity.rank].activity = &activity;
    }
    const auto add = [&](const Position& position) {
      if (world.Contains(position.rank)) sightings[position.rank].position = &position;
    };
    std::ranges::for_each(look.summary.positions, add);
    if (!look.summary.positions.empty()) return sightings;
    for (const RankCollectives& records : look.collectives)
      add(positions_.emplace_back(PositionOf(records)));
    return sightings;
  }

  bool JustJoined(Rank rank) const {
    if (facts_[rank].row != nullptr || !facts_.joined.Contains(rank)) return false;
    const auto before = EntriesFor(snapshot_.looks[looks_.size() - 2].directory, {rank});
    return !before.empty() && !before.front()->second.info.joined;
  }

  bool AnsweredLate(Rank rank) const {
    const size_t last = looks_.size() - 1;
    const auto has_stack = [&](size_t look) { return looks_[look][rank].scene != nullptr; };
    const bool lost_stack =
        !has_stack(last) && (has_stack(last - 1) || (last > 1 && has_stack(last - 2)));
    // With nothing to compare them to, they look like progress.
    const bool new_records =
        facts_[rank].row != nullptr && looks_[last - 1][rank].position == nullptr;
    return (JustJoined(rank) || lost_stack || new_records) && !facts_.exited.Contains(rank) &&
           !facts_.unheard.Contains(rank);
  }

  void Compare(Rank rank) {
    RankFacts& its = facts_.ranks[rank];
    const auto at = [&](size_t look) -> const Sighting& { return looks_[look][rank]; };
    const size_t last = looks_.size() - 1;
    if (AnsweredLate(rank)) facts_.stale.Add(rank);
    if (at(last - 1).activity == nullptr || at(last).activity == nullptr ||
        at(last - 1).activity->wakeups != at(last).activity->wakeups)
      facts_.woken.Add(rank);
    size_t since = last;
    for (; since > 0 && !Moved(at(since - 1), at(since)); --since) {
      // The first change may be the rank's last step into where it is stuck.
      if (since + 1 >= last) its.work.changing_stack |= !SameStack(at(since - 1), at(since));
    }
    its.settled_ns = at(last - 1).Where().newest_ns;
    its.still_seconds = snapshot_.looks[last].seconds - snapshot_.looks[since].seconds;
    if (since == last) {
      facts_.moving.Add(rank);
      (ReportedProgress(at(last - 1), at(last)) ? its.work.reporting : its.work.issuing) = true;
      return;
    }
    const Look& look = snapshot_.looks[last];
    its.work.changing_stack |= look.sampled.Contains(rank) && !look.parked.Contains(rank);
    const bool over_three = last >= 2 && !snapshot_.looks[last - 2].activity.empty();
    Measure(rank, at(std::max(since, last - (over_three ? 2 : 1))), at(last));
    MeasureSleep(rank, since);
    // These can wait on a file server or a compiler's pool for minutes. A job may run within an
    // import, though, so that counts only until it has joined.
    if (const Scene* scene = at(last).scene; scene != nullptr && !scene->in_communication) {
      its.work.importing = its.row == nullptr && scene->importing;
      its.work.compiling = scene->compiling;
    }
  }

  // One sleep will end, where a poll may be renewed for ever.
  void MeasureSleep(Rank rank, size_t since) {
    // Timers are rounded up, and `diagnose` watches for about ten seconds.
    constexpr double kRoundingSeconds = 2;
    constexpr double kPatienceSeconds = 8;
    double left = 0;
    for (size_t look = since + 1; look < looks_.size(); ++look) {
      const Sighting& before = looks_[look - 1][rank];
      const Sighting& after = looks_[look][rank];
      const double left_before = SleepLeft(before, rank);
      left = left_before > 0 && SameStack(before, after) ? SleepLeft(after, rank) : 0;
      const double passed = snapshot_.looks[look].seconds - snapshot_.looks[look - 1].seconds;
      if (left > 0 && before.activity->wakeups != after.activity->wakeups &&
          (left_before <= passed + kRoundingSeconds || left > left_before))
        facts_.polling.Add(rank);
    }
    RankFacts& its = facts_.ranks[rank];
    if (left == 0 || facts_.polling.Contains(rank) ||
        (facts_.history != nullptr && facts_.history->polling.Contains(rank)))
      return;
    const double waited =
        its.settled_ns == 0 || its.row == nullptr ? its.still_seconds : its.AgeOf(its.settled_ns);
    if (!snapshot_.slow_limit_seconds && facts_.watched_seconds + left <= kPatienceSeconds) {
      facts_.stale.Add(rank);  // A few more looks will tell.
    } else if (waited + left < SlowLimitOf(snapshot_)) {
      its.work.sleep_seconds = static_cast<float>(left);
    }
  }

  void Measure(Rank rank, const Sighting& first, const Sighting& last) {
    if (first.activity == nullptr || last.activity == nullptr ||
        last.activity->taken_ns <= first.activity->taken_ns)
      return;
    measured_.Add(rank);
    const auto rate = [&](int64_t Activity::*total) {
      return 1e9 * static_cast<double>(last.activity->*total - first.activity->*total) /
             static_cast<double>(last.activity->taken_ns - first.activity->taken_ns);
    };
    const auto cores = [&](int64_t Activity::*total) {
      return AtLeast(kWorkingCpuShare, rate(total) / 1e9);
    };
    WorkSigns& work = facts_.ranks[rank].work;
    // Spinning touches no new memory; nearly all real work does.
    if (cores(&Activity::cpu_ns) > 0 && MaySpin(last, facts_[rank].stance) &&
        !work.changing_stack && rate(&Activity::page_faults) < kWorkingFaultsPerSecond) {
      facts_.spinning.Add(rank);
    } else {
      work.cores = cores(&Activity::cpu_ns);
    }
    work.children_cores = cores(&Activity::children_cpu_ns);

    const double received = rate(&Activity::received_bytes);
    const double sent = rate(&Activity::sent_bytes);
    if (last.InCommunication()) {
      work.io_bytes = AtLeast(kWorkingBytesPerSecond, rate(&Activity::io_bytes) - sent);
      work.network_bytes = AtLeast(kWorkingBytesPerSecond, std::max(received, sent));
      if (work.network_bytes > 0)
        (received >= kWorkingBytesPerSecond ? receiving_ : sending_).Add(rank);
      return;
    }
    // What other threads send or spin on is the rank's work only if it waits for them to finish.
    const bool delegated =
        joining_threads_.Contains(rank) || (last.scene != nullptr && last.scene->awaits_threads);
    const double awaited = rate(&Activity::awaited_bytes);
    // A thread that polls for work sends about as much as it receives.
    if (!delegated && sent - awaited > std::max(8 * received, kWorkingBytesPerSecond / 8))
      facts_.reporting_out.Add(rank);
    work.network_bytes =
        AtLeast(kWorkingBytesPerSecond, delegated ? received + sent : std::max(received, awaited));
    // Over TLS, what is sent counts as written too.
    work.io_bytes =
        AtLeast(kWorkingBytesPerSecond, rate(&Activity::io_bytes) - sent +
                                            (delegated ? rate(&Activity::native_io_bytes) : 0));
    if (first.activity->computing_threads + last.activity->computing_threads == 0) return;
    if (delegated || rate(&Activity::native_page_faults) >= kWorkingFaultsPerSecond) {
      work.native_cores = cores(&Activity::native_cpu_ns);
    } else if (cores(&Activity::native_cpu_ns) > 0) {
      facts_.stirring.Add(rank);
    }
  }

  const Snapshot& snapshot_;
  Facts& facts_;
  std::deque<Scene> scenes_;
  std::map<Stack, size_t> steady_;
  std::deque<Position> positions_;  // of looks that have no summary
  std::vector<std::vector<Sighting>> looks_;
  RankSet joining_threads_;
  RankSet measured_;
  // Of the ranks that are in communication.
  RankSet receiving_;
  RankSet sending_;
};

}  // namespace

void AddWork(const Snapshot& snapshot, Facts& facts) {
  WorkReader(snapshot, facts).Run();
}

}  // namespace hangscope
