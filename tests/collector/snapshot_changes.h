// Changes to the snapshot of a job of four ranks, whose fault is on rank 2.
#pragma once

#include "tests/collector/simulated_snapshot.h"

namespace hangscope::simulator {

using Change = std::function<void(Snapshot&)>;

inline Change All(std::vector<Change> changes) {
  return [changes = std::move(changes)](Snapshot& snapshot) {
    for (const Change& change : changes) change(snapshot);
  };
}

inline Change Followed(double seconds) {
  return [=](Snapshot& snapshot) {
    Episode& episode = snapshot.history->episodes.front();
    episode.seconds = episode.quiet_seconds = seconds;
  };
}

inline void Briefly(Snapshot& snapshot) {
  snapshot.looks.resize(2);
  for (RankCollectives& rank : snapshot.looks.back().collectives) KeepRecentRecords(rank, 12);
}

inline void OfOtherRanksBefore(Snapshot& snapshot) {
  snapshot.history->episodes.front().accused = {};
}

inline void Announced(Snapshot& snapshot) {
  ChangeProcess(snapshot, 0, [](ProcessInfo& info) { info.pausing = true; });
}

inline Change In(const Stack& innermost, Rank rank = 2) {
  return [=](Snapshot& snapshot) { SetStack(snapshot, rank, innermost); };
}

// `rate` is per second.
inline Change Does(int64_t Activity::*total, double rate, Rank rank = 2) {
  return [=](Snapshot& snapshot) {
    ChangeActivity(snapshot, rank, [&](Activity& activity, int64_t time_ns) {
      activity.*total = static_cast<int64_t>(rate * static_cast<double>(time_ns) / 1e9);
      activity.computing_threads = 1;
    });
  };
}

inline void Unmeasured(Snapshot& snapshot) {
  for (Look& look : snapshot.looks)
    std::erase_if(look.activity, [](const Activity& one) { return one.rank == 2; });
}

inline void LosesItsStack(Snapshot& snapshot) {
  std::erase_if(snapshot.looks.back().stacks, [](auto& one) { return one.ranks.Contains(2); });
}

inline void NeverHeard(Snapshot& snapshot) {
  for (Look& look : snapshot.looks) look.directory.erase(2);
}

inline void PeerTimesOut(Snapshot& snapshot) {
  TimeOut(snapshot, 0);
}

inline void InNewGroup(Snapshot& snapshot) {
  for (Look& look : snapshot.looks) {
    for (RankCollectives& rank : look.collectives) {
      rank.records.clear();
      rank.setup = {.call = Setup::kNewGroup, .needs = RankSet::FirstN(4)};
    }
  }
}

inline Change Knocks(KnockAnswer::Result result) {
  return [=](Snapshot& snapshot) { snapshot.knocks = {{KnockAnswer{result}}}; };
}

inline Change NoRecords(const RankSet& sampled = RankSet::FirstN(4)) {
  return [=](Snapshot& snapshot) { DropRecords(snapshot, sampled); };
}

inline Change Ends(Rank rank, Ending ending, double second, bool asked = false) {
  ending.time_ns = ending.cause_ns = kStartNs + static_cast<int64_t>(second * 1e9);
  return [=](Snapshot& snapshot) {
    ChangeProcess(snapshot, rank, [&](ProcessInfo& info) {
      info.ending = ending;
      info.asked_to_end = asked;
    });
  };
}

inline StackGroup Thread(std::string call, std::optional<double> timer = {}, Stack frames = {},
                         Resource::Kind target = Resource::kNone, std::string helper = "") {
  return {.ranks = {2},
          .frames = std::move(frames),
          .helper = std::move(helper),
          .states = {{{2}, std::string(kSleeping), std::move(call), {target}, timer}}};
}

// `main` gets the frames that the last look has.
inline Change CloseUp(StackGroup main, std::vector<StackGroup> others = {}) {
  return [=](Snapshot& snapshot) mutable {
    main.frames = GroupsOf(snapshot.looks.back().stacks, {2}).front().frames;
    snapshot.close_ups = {{{main}, others}};
  };
}

inline Change InState(const ThreadState& state) {
  return [=](Snapshot& snapshot) {
    for (Look& look : snapshot.looks) {
      ThreadState now = state;
      const double before_last = snapshot.looks.back().seconds - look.seconds;
      if (state.timer_seconds > 1) now.timer_seconds = *state.timer_seconds + before_last;
      std::ranges::find(look.stacks, RankSet{2}, &StackGroup::ranks)->states = {now};
    }
  };
}

inline Change Sleeps(double seconds) {
  return InState(Thread("clock_nanosleep", seconds).states.front());
}

inline void HasPolled(Snapshot& snapshot) {
  snapshot.history->polling = {2};
}

inline const Resource kLock{Resource::kFileLock, "/cache/lock"};
inline const Resource kLockFile{Resource::kLockFile, "/cache/lock"};
inline const Resource kKey{.kind = Resource::kStoreKey, .name = "done/1/20", .shared = true};

inline Resource Shared(Resource resource) {
  resource.shared = true;
  return resource;
}

inline Change Awaits(const Resource& resource) {
  return InState({{2}, std::string(kSleeping), "flock", resource});
}

inline Change HeldBy(const Resource& resource, const std::vector<Holding>& found) {
  return [=](Snapshot& snapshot) { snapshot.holdings = {{resource}, found}; };
}

inline const Frame kOwnLine = InTrainer("load", "data.py", 7);
inline const Stack kInCollective = {
    InLibrary("barrier", "site-packages/torch/distributed/distributed_c10d.py", 9), kOwnLine};
inline const Stack kInFuture = {InLibrary("wait", "threading.py", 355),
                                InLibrary("result", "concurrent/futures/_base.py", 451), kOwnLine};
inline const Frame kInThreading = kInFuture.front();
inline const Frame kLoader =
    InLibrary("_get_data", "site-packages/torch/utils/data/dataloader.py", 9);
inline const Ending kCrash{.signal = SIGSEGV, .announced = true};
inline const Ending kLostPeer{.exceptions = {{"DistBackendError", "remote exit"}},
                              .announced = true};
inline const Ending kTerminated{.signal = SIGTERM};
inline const Ending kTerminatedAlone{.signal = SIGTERM, .alone = true};

// Rank 2 has queued the call too.
inline void AllQueued(Snapshot& snapshot) {
  for (Look& look : snapshot.looks) {
    look.collectives[2] = look.collectives[1];
    look.collectives[2].rank = 2;
    look.stacks[2].frames = look.stacks[1].frames;
  }
}

inline Change Begun(const RankSet& ranks) {
  return [=](Snapshot& snapshot) {
    for (const Rank rank : ranks.ToVector()) {
      for (RankCollectives& its : snapshot.looks.back().collectives)
        its.records.front().started_ns = 1;
      snapshot.looks.back().collectives[rank].records.back().progress = Progress::kStarted;
    }
  };
}

// Each rank has a host, a GPU that spins and a port.
inline Change OnDevices(const RankSet& ranks, const std::function<void(HostDevices&)>& befall) {
  return [=](Snapshot& snapshot) {
    for (Rank rank = std::ssize(snapshot.devices); rank < 4; ++rank) {
      snapshot.devices.push_back(
          {fmt::format("node{}", rank),
           {rank},
           {{.ranks = {rank}, .owners = {rank}, .memory_activity = 0, .clock_mhz = 1900}},
           {{.name = "mlx5_0:1", .state = "ACTIVE", .bytes_during_job = 1, .recent_ms = 5000}}});
    }
    for (const Rank rank : ranks.ToVector()) befall(snapshot.devices[rank]);
  };
}

inline Change Xid(const RankSet& ranks, int32_t code, int64_t age_ms = 1000) {
  return OnDevices(ranks, [=](HostDevices& host) { host.gpus[0].xids = {{code, age_ms}}; });
}

inline void LosesGpu(HostDevices& host) {
  host.gpus[0].lost = true;
}

inline void Computes(HostDevices& host) {
  host.gpus[0].memory_activity = 40;
}

inline void Overheats(HostDevices& host) {
  host.gpus[0].throttling = {"heat"};
  host.gpus[0].clock_mhz = 600;
}

inline void LosesPort(HostDevices& host) {
  host.ports[0].lost = true;
  host.ports[0].lost_ms_ago = 1000;
}

inline void HasLinkErrors(HostDevices& host) {
  host.ports[0].errors = {{"local_ack_timeout_err", 9, 9, 9}};
}

inline void Sends(HostDevices& host) {
  host.ports[0].bytes_per_second = 1'000'000'000;
}

inline Change Counted(const CountedGroup& group) {
  return [=](Snapshot& snapshot) { snapshot.counted_groups = {group}; };
}

inline Change Raises(const RankSet& ranks, const std::string& type = "ValueError") {
  return [=](Snapshot& snapshot) {
    for (const Rank rank : ranks.ToVector())
      snapshot.looks.back().collectives[rank].raising = {{{type, "bad"}}, {kOwnLine}};
  };
}

// Ranks 0 to 2 meet in one group, and then all in another.
inline Schedule TwoGroups() {
  Schedule schedule = FlatSchedule(4);
  schedule.groups.push_back({"1", "nccl", "", {0, 1, 2}});
  for (const Rank rank : {0, 1, 2}) {
    Operation first = schedule.step[rank].front();
    first.group = 1;
    schedule.step[rank].insert(schedule.step[rank].begin(), first);
  }
  return schedule;
}

inline void ForgetEarlierSteps(Snapshot& snapshot) {
  for (RankCollectives& rank : snapshot.looks.back().collectives) KeepRecentRecords(rank, 1);
}

}  // namespace hangscope::simulator
