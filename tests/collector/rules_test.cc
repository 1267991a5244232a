// A table of cases for each rule: the fault, and the healthy jobs that look most like it.
#include "collector/analysis/verdict/decide.h"
#include "collector/report/diagnosis_report.h"
#include "collector/report/words/diagnosis.h"
#include "schemas/base/system.h"
#include "tests/collector/snapshot_changes.h"

namespace hangscope::simulator {
namespace {

struct RuleCase {
  std::string name;
  Fault fault;
  Change change;
  // The state, and for each finding its kind, its culprits, "?" and its suspects, and "!" if the
  // job may be ended on it.
  std::string outcome;
  Gaps gaps;
  Schedule schedule = FlatSchedule(4);

  Snapshot Take() const {
    Snapshot snapshot = LiveSnapshot({schedule, {fault, 2, 20, 0, 0, 2000, 0, kStartNs}}, gaps);
    snapshot.hang_after_seconds = 30;
    snapshot.slow_limit_seconds = 1800;
    if (change) change(snapshot);
    return snapshot;
  }
};

std::string OutcomeOf(const Verdict& verdict) {
  std::string text(NameOf(verdict.state));
  for (const Finding& finding : verdict.findings) {
    text += fmt::format(" {}:{}{}{}{}", NameOf(finding.kind), finding.culprits.ToString(),
                        finding.suspects.empty() ? "" : "?", finding.suspects.ToString(),
                        finding.may_end ? "!" : "");
  }
  return text;
}

std::vector<RuleCase> Cases() {
  using enum Fault;
  const RankSet all = RankSet::FirstN(4);
  const Gaps silent{.unheard = {2}};
  return {
      {"healthy", kNone, {}, "healthy"},

      {"absent", kAbsent, {}, "hung absent:2"},
      {"absent for a short time", kAbsent, Followed(10), "unknown absent:?2"},
      {"absent only now", kAbsent, OfOtherRanksBefore, "unknown absent:?2"},
      {"absent in an announced pause", kAbsent, Announced, "healthy"},
      {"absent, but in a call with no record", kAbsent, In(kInCollective), "hung absent:?2"},
      {"absent, with its work unmeasured", kAbsent, Unmeasured, "hung absent:?2"},
      {"absent, and late to answer", kAbsent, LosesItsStack, "unknown absent:?2"},
      {"absent past the slow limit", kAbsent, Followed(1800), "hung absent:2!"},
      {"absent until a peer times out", kAbsent, All({Followed(0), PeerTimesOut}),
       "failed absent:2"},
      {"absent beside a logger", kAbsent, Does(&Activity::sent_bytes, 1e6), "hung absent:2"},
      {"absent beside a logger with TLS", kAbsent,
       All({Does(&Activity::sent_bytes, 1e6), Does(&Activity::io_bytes, 1e6)}), "hung absent:2"},
      {"absent beside a spinning thread", kAbsent, Does(&Activity::native_cpu_ns, 1e9),
       "hung absent:2"},

      {"on a queue that nothing can fill", kAbsent, CloseUp(Thread("futex")), "hung absent:2!"},
      {"on a queue that a native thread may fill", kAbsent,
       All({Does(&Activity::native_cpu_ns, 1e9), CloseUp(Thread("futex"))}), "hung absent:2"},
      {"asleep for a minute", kAbsent, CloseUp(Thread("clock_nanosleep", 60)), "hung absent:2"},
      {"asleep for a day", kAbsent, CloseUp(Thread("clock_nanosleep", 86400)), "hung absent:2!"},
      {"waiting for a server", kAbsent, CloseUp(Thread("recvfrom", {}, {}, Resource::kSocket)),
       "hung absent:2"},
      {"on a queue whose producer polls", kAbsent,
       CloseUp(Thread("futex"), {Thread("clock_nanosleep", 1, {kOwnLine})}), "hung absent:2"},
      {"on a queue, while a logger sleeps", kAbsent,
       All({Does(&Activity::sent_bytes, 1e4),
            CloseUp(Thread("futex"), {Thread("clock_nanosleep", 1, {kOwnLine})})}),
       "hung absent:2!"},
      {"on a queue whose producer polls a server", kAbsent,
       All({Does(&Activity::sent_bytes, 1e4), Does(&Activity::received_bytes, 5e3),
            CloseUp(Thread("futex"), {Thread("clock_nanosleep", 1, {kOwnLine})})}),
       "hung absent:2"},
      {"on an event, while a thread uploads", kAbsent,
       All({In({kInThreading, kOwnLine}), Does(&Activity::sent_bytes, 1e6),
            CloseUp(Thread("futex"), {Thread("sendto", {}, {kOwnLine}, Resource::kSocket)})}),
       "hung absent:2"},
      {"on an event that a timer will set", kAbsent,
       CloseUp(Thread("futex"), {Thread("futex", 13, {kInThreading})}), "hung absent:2"},
      {"on a queue, beside a progress bar", kAbsent,
       CloseUp(Thread("futex"),
               {Thread("futex", 10,
                       {kInThreading, InLibrary("run", "site-packages/tqdm/_monitor.py", 60)})}),
       "hung absent:2!"},
      {"on a queue whose producer is in a recv", kAbsent,
       CloseUp(Thread("futex"), {Thread("futex", 7200, kInCollective)}), "hung absent:2"},
      {"joining a thread whose child will end", kAbsent,
       All({In(kInFuture), CloseUp(Thread("futex"), {Thread("wait4", {}, {kOwnLine}),
                                                     Thread("clock_nanosleep", 13, {kOwnLine},
                                                            Resource::kNone, "child")})}),
       "slow busy:2"},
      {"on an event that its parent may set", kAbsent,
       All({In({InLibrary("wait", "multiprocessing/synchronize.py", 9), kOwnLine}),
            CloseUp(Thread("futex"))}),
       "hung absent:2"},
      {"on a pipe from outside", kAbsent, CloseUp(Thread("read", {}, {}, Resource::kPipe)),
       "hung absent:2"},
      {"waiting for a signal that it handles", kAbsent, CloseUp(Thread("pause", 0)),
       "hung absent:2"},
      {"waiting for a stuck worker", kAbsent,
       All({In({kLoader, kOwnLine}),
            CloseUp(Thread("poll", 5),
                    {Thread("read", {}, {kOwnLine, kLoader}, Resource::kPipe, "w")})}),
       "hung absent:2!"},
      {"waiting for a worker that backs off", kAbsent,
       All({In({kLoader, kOwnLine}),
            CloseUp(Thread("poll", 5),
                    {Thread("clock_nanosleep", 40, {kOwnLine, kLoader}, Resource::kNone, "w")})}),
       "slow busy:2"},
      {"waiting for a worker that has backed off before", kAbsent,
       All({In({kLoader, kOwnLine}), HasPolled,
            CloseUp(Thread("poll", 5),
                    {Thread("clock_nanosleep", 40, {kOwnLine, kLoader}, Resource::kNone, "w")})}),
       "hung absent:2"},

      {"in one long sleep", kAbsent, Sleeps(300), "slow busy:2"},
      {"in a sleep that outlasts the slow limit", kAbsent, Sleeps(1790), "hung absent:2"},
      {"in a sleep that is renewed", kAbsent, All({Sleeps(1), Does(&Activity::wakeups, 2)}),
       "hung absent:2"},
      {"in a long sleep that was renewed", kAbsent, All({Sleeps(300), HasPolled}), "hung absent:2"},
      {"in a long sleep that a signal has interrupted", kAbsent,
       All({Sleeps(300), Does(&Activity::wakeups, 2)}), "slow busy:2"},

      {"on a lock whose holder has not been sought", kAbsent, Awaits(kLock), "hung stalled:"},
      {"on a lock whose holder is unseen", kAbsent, All({Awaits(kLock), HeldBy(kLock, {})}),
       "hung stalled:"},
      {"on a lock file that nobody holds", kAbsent, All({Awaits(kLockFile), HeldBy(kLockFile, {})}),
       "hung absent:2"},
      {"on a lock file that another host may hold", kAbsent,
       All({Awaits(Shared(kLockFile)), HeldBy(kLockFile, {})}), "hung stalled:"},
      {"on an idle outsider's lock", kAbsent,
       All({Awaits(kLock), HeldBy(kLock, {{.host = "node2"}})}), "hung absent:2"},
      {"on a working outsider's lock", kAbsent,
       All({Awaits(kLock), HeldBy(kLock, {{.host = "node2", .working = true}})}), "slow busy:2"},
      {"on a lock that one of the waiting ranks has", kAbsent,
       All({Awaits(Shared(kLock)), HeldBy(kLock, {{.rank = 1, .host = "node1"}})}),
       "hung cycle:?1-2"},
      {"on a local lock whose namesake another host's rank has", kAbsent,
       All({Awaits(kLock), HeldBy(kLock, {{.rank = 1, .host = "node1"}})}), "hung stalled:"},
      {"on a key that nobody has set the like of", kAbsent, All({Awaits(kKey), HeldBy(kKey, {})}),
       "hung stalled:"},
      {"on a key that all set the like of", kAbsent,
       All({Awaits(kKey), HeldBy(kKey, {{.rank = 0, .name = "done/0/0"},
                                        {.rank = 1, .name = "done/1/0"},
                                        {.rank = 1, .name = "done/1/1"},
                                        {.rank = 3, .name = "done/3/0"}})}),
       "hung cycle:?1"},
      {"on a key of which one rank has set the like once", kAbsent,
       All({Awaits(kKey), HeldBy(kKey, {{.rank = 1, .name = "done/1/0"}})}), "hung cycle:?1-2"},

      {"busy", kBusy, {}, "slow busy:2"},
      {"busy for a short time", kBusy, Followed(10), "unknown busy:?2"},
      {"busy only now", kBusy, OfOtherRanksBefore, "unknown busy:?2"},
      {"busy in an announced pause", kBusy, Announced, "healthy"},
      {"busy in a call with no record", kBusy, In(kInCollective), "slow busy:?2"},
      {"busy, and late to answer", kBusy, LosesItsStack, "unknown busy:?2"},
      {"busy past the slow limit", kBusy, Followed(1800), "hung busy:2!"},
      {"downloading", kAbsent, Does(&Activity::received_bytes, 2e6), "slow busy:2"},
      {"uploading", kAbsent,
       All({Does(&Activity::sent_bytes, 2e6), Does(&Activity::awaited_bytes, 2e6)}), "slow busy:2"},
      {"uploading in a pool", kAbsent, All({In(kInFuture), Does(&Activity::sent_bytes, 2e6)}),
       "slow busy:2"},
      {"computing in native threads", kAbsent,
       All({In(kInFuture), Does(&Activity::native_cpu_ns, 1e9)}), "slow busy:2"},

      {"without records", kAbsent, NoRecords(), "hung absent:2"},
      {"without records, which proves nothing", kAbsent,
       All({NoRecords(), CloseUp(Thread("futex"))}), "hung absent:2"},
      {"without records, and a peer's samples", kAbsent, NoRecords({0, 1, 2}), "hung absent:?2"},
      {"without records, busy", kBusy, NoRecords(), "slow busy:2"},
      {"without records, busy, and a peer's samples", kBusy, NoRecords({0, 1, 2}), "slow busy:?2"},
      {"without records, gone", kExited, NoRecords({0, 1}), "failed exited:?2"},
      {"without records, healthy", kNone, NoRecords(), "unknown"},

      {"never joined", kNeverJoined, {}, "hung never_joined:2"},
      {"joining late", kNeverJoined, Followed(10), "unknown never_joined:?2"},
      {"not joined only now", kNeverJoined, OfOtherRanksBefore, "unknown never_joined:?2"},
      {"not joined in an announced pause", kNeverJoined, Announced, "healthy"},
      {"not joined, with its work unmeasured", kNeverJoined, Unmeasured, "hung never_joined:?2"},
      {"not joined, and never heard", kNeverJoined, All({Followed(1800), NeverHeard}),
       "hung never_joined:?2!", silent},
      {"never heard until a peer times out", kSilent,
       All({Followed(0), NeverHeard, InNewGroup, PeerTimesOut}), "failed never_joined:?2", silent},

      {"mismatch", kMismatch, {}, "hung mismatch:2!"},
      {"mismatch only now", kMismatch, OfOtherRanksBefore, "unknown mismatch:?2"},
      {"mismatch with no majority",
       kMismatch,
       {},
       "hung mismatch:?0,2!",
       {.without_records = {1, 3}}},

      {"cycle", kCycle, {}, "hung cycle:2!", {}, TwoGroups()},
      {"cycle for a moment", kCycle, Briefly, "unknown cycle:?2", {}, TwoGroups()},
      {"cycle only now", kCycle, OfOtherRanksBefore, "unknown cycle:?2", {}, TwoGroups()},
      {"cycle with no history", kCycle, ForgetEarlierSteps, "hung cycle:?0-2!", {}, TwoGroups()},
      {"cycle that may not be one, in an announced pause",
       kCycle,
       All({ForgetEarlierSteps, Announced}),
       "healthy",
       {.without_stacks = {1}},
       TwoGroups()},

      {"cycle through a thread",
       kCycle,
       All({UseGloo, In(kInFuture)}),
       "hung cycle:?0-2",
       {},
       TwoGroups()},
      {"cycle through a thread, while another works",
       kCycle,
       All({UseGloo, In(kInFuture), Does(&Activity::cpu_ns, 1e9, 1)}),
       "slow busy:?1",
       {},
       TwoGroups()},

      {"left behind", kStalled, {}, "hung stalled:2"},
      {"left behind for a short time", kStalled, Followed(10), "unknown stalled:?2"},
      {"left behind only now", kStalled, OfOtherRanksBefore, "unknown stalled:?2"},
      {"left behind in an announced pause", kStalled, Announced, "healthy"},
      {"left behind with its neighbour", kStalled,
       [](Snapshot& snapshot) {
         for (Look& look : snapshot.looks) {
           auto& records = look.collectives[1].records;
           records.pop_back();
           records.back().progress = Progress::kEntered;
         }
       },
       "hung stalled:?1-2"},
      {"still receiving", kStalled, Does(&Activity::received_bytes, 2e6), "slow stalled:"},

      {"queued by all", kAbsent, AllQueued, "slow stalled:"},
      {"queued by all past the slow limit", kAbsent, All({AllQueued, Followed(1800)}),
       "hung stalled:!"},
      {"begun by all", kAbsent, All({AllQueued, Begun(all)}), "hung stalled:"},
      {"begun by all but one", kAbsent, All({AllQueued, Begun({0, 1, 3})}), "slow stalled:?2"},
      {"one GPU computes", kAbsent, All({AllQueued, OnDevices({2}, Computes)}), "slow stalled:?2"},
      {"all GPUs compute", kAbsent, All({AllQueued, OnDevices(all, Computes)}), "slow stalled:"},
      {"a GPU is lost", kAbsent, All({AllQueued, OnDevices({2}, LosesGpu)}), "hung stalled:2!"},
      {"an NVLink fails", kAbsent, All({AllQueued, Xid({2}, 74)}), "hung stalled:2"},
      {"an NVLink fails at both ends", kAbsent, All({AllQueued, Xid({1, 2}, 74)}),
       "hung stalled:?1-2"},
      {"an Xid on every host", kAbsent, All({AllQueued, Xid(all, 74)}), "hung stalled:"},
      {"an Xid that the job has outlived", kAbsent, All({AllQueued, Xid({2}, 74, 3'600'000)}),
       "slow stalled:"},
      {"an Xid that may be another user's", kAbsent, All({AllQueued, Xid({2}, 31)}),
       "slow stalled:?2"},
      {"an Xid on a GPU of another job's", kAbsent,
       All({AllQueued, OnDevices({2},
                                 [](HostDevices& host) {
                                   host.gpus.push_back({.xids = {{79, 1000}}});
                                 })}),
       "slow stalled:"},
      {"an Xid where no GPU's owner is known", kAbsent,
       All({AllQueued, Xid({2}, 79),
            OnDevices(all, [](HostDevices& host) { host.gpus[0].owners = {}; })}),
       "hung stalled:?2"},
      {"an Xid on a rank that only waits", kAbsent, Xid({1}, 79), "hung absent:2"},
      {"old ECC errors", kAbsent,
       All({AllQueued, OnDevices({2},
                                 [](HostDevices& host) {
                                   host.gpus[0].ecc_uncorrected =
                                       host.gpus[0].ecc_uncorrected_at_start = 3;
                                 })}),
       "slow stalled:"},
      {"new ECC errors", kAbsent,
       All({AllQueued,
            OnDevices({2}, [](HostDevices& host) { host.gpus[0].ecc_uncorrected = 3; })}),
       "slow stalled:?2"},
      {"a port is down", kAbsent, All({AllQueued, OnDevices({2}, LosesPort)}), "hung stalled:2"},
      {"a port is down on every host", kAbsent, All({AllQueued, OnDevices(all, LosesPort)}),
       "hung stalled:"},
      {"a port is down while GPUs compute", kAbsent,
       All({AllQueued, OnDevices({2}, LosesPort), OnDevices(all, Computes)}), "slow stalled:"},
      {"an unused port is down", kAbsent,
       All({AllQueued, OnDevices({2}, LosesPort),
            OnDevices({2}, [](HostDevices& host) { host.ports[0].bytes_during_job = 0; })}),
       "slow stalled:"},
      {"a link has errors", kAbsent, All({AllQueued, Begun(all), OnDevices({2}, HasLinkErrors)}),
       "hung stalled:?2"},
      {"every link has errors", kAbsent,
       All({AllQueued, Begun(all), OnDevices(all, HasLinkErrors)}), "hung stalled:"},
      {"RDMA moves", kAbsent, All({AllQueued, Begun(all), OnDevices(all, Sends)}), "slow stalled:"},
      {"RDMA moves on one host", kAbsent, All({AllQueued, Begun(all), OnDevices({0}, Sends)}),
       "hung stalled:"},
      {"NCCL cannot reach one", kAbsent, All({AllQueued, Counted({"0x1", {}, {2}})}),
       "slow stalled:?2"},
      {"NCCL has errors everywhere", kAbsent, All({AllQueued, Counted({"0x1", {}, all})}),
       "slow stalled:"},
      {"behind by NCCL's counts", kAbsent,
       All({NoRecords({0, 1, 2}), Counted({"0x1", {{5, {2}}, {6, {0, 1, 3}}}})}), "hung absent:2"},
      {"level by NCCL's counts", kAbsent, All({NoRecords({0, 1, 2}), Counted({"0x1", {{6, all}}})}),
       "hung absent:?2"},
      {"one GPU is throttled", kNone, OnDevices({2}, Overheats), "slow straggler:?2"},
      {"every GPU is throttled", kNone, OnDevices(all, Overheats), "healthy"},

      {"raising, and awaited", kAbsent, Raises({2}), "failed exited:2!"},
      {"raising in a mismatch", kMismatch, Raises({2}), "failed exited:2!"},
      {"raising in a cycle", kCycle, Raises({2}), "failed exited:2!", {}, TwoGroups()},
      {"handling one in the call that most have made", kMismatch, Raises({0}), "hung mismatch:2!"},
      {"handling an exception by waiting", kBusy, Raises({0}), "slow busy:2"},
      {"most handle one, and the other goes on", kMismatch, Raises({0, 1, 3}), "hung mismatch:2!"},
      {"raising after a peer's fault", kMismatch, Raises({0}, "DistBackendError"),
       "hung mismatch:2!"},
      {"ended by its own guard", kAbsent,
       All({Followed(0), Ends(0, {.signal = SIGABRT, .thread = "python", .announced = true}, 0)}),
       "failed exited:?0,2 absent:?2"},
      {"aborted over its own GPU", kAbsent,
       All({Followed(0),
            Ends(0,
                 {.signal = SIGABRT,
                  .exceptions = {{"AcceleratorError", "CUDA error: an illegal memory access"}},
                  .thread = "pt_nccl_watchdg",
                  .announced = true},
                 3)}),
       "failed exited:0 absent:?2"},

      {"stopped", kStopped, {}, "hung stopped:2!"},
      {"stopped for a short time", kStopped, Followed(10), "unknown stopped:?2"},
      {"stopped only now", kStopped, OfOtherRanksBefore, "unknown stopped:?2"},
      {"suspended", kStopped,
       [](Snapshot& snapshot) {
         for (const Rank rank : {0, 1, 3})
           ChangeProcess(snapshot, rank, [](auto& info) { info.state = ProcessState::kStopped; });
       },
       "unknown"},

      {"host down", kSilent, {}, "hung silent:2!", silent},
      {"host down for a short time", kSilent, Followed(10), "unknown silent:?2", silent},
      {"host down only now", kSilent, OfOtherRanksBefore, "unknown silent:?2", silent},
      {"host down in an announced pause", kSilent, Announced, "healthy", silent},
      {"host unheard, but it answers", kSilent, Knocks(KnockAnswer::kAnswered), "unknown silent:?2",
       silent},
      {"host unheard, and no knock came back", kSilent, [](Snapshot& s) { s.knocks.emplace(); },
       "hung silent:?2", silent},
      {"host lost while the job went on", kSilent,
       [](Snapshot& s) { s.history->out_of_sight = {2}; }, "unknown silent:?2", silent},
      {"two hosts unheard", kSilent, {}, "hung silent:?2-3", {.unheard = {2, 3}}},
      {"host down, and a peer gives no records",
       kSilent,
       {},
       "hung silent:?2",
       {.unheard = {2}, .without_records = {3}}},
      {"our own link is down",
       kSilent,
       Knocks(KnockAnswer::kOwnLinkDown),
       "hung silent:0!",
       {.unheard = {1, 2, 3}}},
      {"host down until a peer times out", kSilent, All({Followed(0), PeerTimesOut}),
       "failed silent:2", silent},

      {"gone", kExited, {}, "failed exited:2!"},
      {"gone a moment ago", kExited, Briefly, "unknown exited:?2"},
      {"gone only now", kExited, OfOtherRanksBefore, "unknown exited:?2"},
      {"two gone", kExited,
       [](Snapshot& s) {
         ChangeProcess(s, 3, [](auto& info) { info.state = ProcessState::kExited; });
       },
       "failed exited:?2-3!"},
      {"crashed", kAbsent, All({Followed(0), Ends(2, kCrash, 3), Ends(0, kLostPeer, 3)}),
       "failed exited:2"},
      {"terminated alone", kAbsent,
       All({Followed(0), Ends(2, kTerminatedAlone, 2), Ends(0, kTerminated, 2.1)}),
       "failed exited:2"},
      {"terminated alone, and noticed after its peer's error", kAbsent,
       All({Followed(0), Ends(0, kLostPeer, 2), Ends(2, kTerminatedAlone, 2.01)}),
       "failed exited:2"},
      {"terminated after another has crashed", kAbsent,
       All({Followed(0), Ends(2, kCrash, 2), Ends(0, kTerminatedAlone, 2.1)}), "failed exited:2"},
      {"asked to end", kAbsent,
       All({Followed(0), Ends(2, {.exit_code = 0}, 2, true), Ends(0, kLostPeer, 2.1)}), "unknown"},

      {"straggler", kStraggler, {}, "slow straggler:2"},
      {"straggler for a moment", kStraggler, Briefly, "unknown straggler:?2"},
      {"straggler only now", kStraggler, OfOtherRanksBefore, "unknown straggler:?2"},
      {"straggler in an announced pause", kStraggler, Announced, "healthy"},
  };
}

TEST(Rules, GiveEachCaseItsOutcome) {
  for (const RuleCase& one : Cases()) {
    const Snapshot snapshot = one.Take();
    const Verdict verdict = Judge(snapshot);
    EXPECT_EQ(OutcomeOf(verdict), one.outcome)
        << one.name << "\n"
        << DiagnosisText(InWords(snapshot, verdict)) << ExplanationText(Explain(verdict));
  }
}

TEST(Rules, NeedEveryCheckOfTheRuling) {
  const std::vector<RuleCase> cases = Cases();
  for (const auto& [kind, checks] : RequiredChecks()) {
    for (const Check check : checks) {
      CheckTable without = RequiredChecks();
      std::erase(without[kind], check);
      const auto goes_wrong = [&](const RuleCase& one) {
        const Snapshot snapshot = one.Take();
        Policy policy = PolicyOf(snapshot);
        policy.table = &without;
        return OutcomeOf(Judge(snapshot, policy)) != OutcomeOf(Judge(snapshot));
      };
      EXPECT_TRUE(std::ranges::any_of(cases, goes_wrong))
          << "no case needs check " << static_cast<int>(check) << " of " << NameOf(kind);
    }
  }
}

TEST(Rules, TwoUnconnectedFaultsGiveTwoFindingsWithTheirOwnWaiters) {
  for (const Fault first : {Fault::kAbsent, Fault::kMismatch, Fault::kStopped, Fault::kExited}) {
    for (const Fault second : {Fault::kAbsent, Fault::kMismatch, Fault::kStalled, Fault::kBusy}) {
      const Snapshot snapshot = Combined(RuleCase{"", first}.Take(), RuleCase{"", second}.Take());
      std::map<RankSet, RankSet> waiting;
      for (const Finding& finding : Judge(snapshot).findings)
        waiting[finding.culprits] = finding.waiting;
      // Ranks that are stuck on one line share a finding.
      const auto alike = std::pair<const RankSet, RankSet>({2, 6}, {0, 1, 3, 4, 5, 7});
      if (first == Fault::kAbsent && second == first) {
        EXPECT_THAT(waiting, ElementsAre(alike));
      } else {
        EXPECT_EQ(waiting, (std::map<RankSet, RankSet>{{{2}, {0, 1, 3}}, {{6}, {4, 5, 7}}}));
      }
    }
  }
}

TEST(Rules, AllToAllSizesMustAddUp) {
  const auto judge = [](bool lists, int64_t extra) {
    Snapshot snapshot = RuleCase{"", Fault::kNone}.Take();
    for (RankCollectives& rank : snapshot.looks.back().collectives) {
      Call& call = rank.calls.front() = {"all_to_all"};
      for (int64_t peer = 0; peer < 4; ++peer) {
        const int64_t sent = 10 * rank.rank + peer;
        const int64_t expected = 10 * peer + rank.rank + (rank.rank == 1 && peer != 1 ? extra : 0);
        if (lists || peer == 0) call.inputs.push_back({"Float", {0}});
        if (lists || peer == 0) call.outputs.push_back({"Float", {0}});
        call.inputs.back().sizes[0] += sent;
        call.outputs.back().sizes[0] += expected;
      }
    }
    return OutcomeOf(Judge(snapshot));
  };
  EXPECT_EQ(judge(false, 0), "healthy");
  EXPECT_EQ(judge(true, 0), "healthy");
  EXPECT_EQ(judge(false, 8), "failed mismatch:?0-3");
  EXPECT_EQ(judge(true, 8), "failed mismatch:1");
}

TEST(Rules, AStepOfTheWallClockChangesNoVerdictOfTheMonitors) {
  for (const int64_t step_ns : {-3'600'000'000'000, 3'600'000'000'000}) {
    Snapshot snapshot = RuleCase{"", Fault::kAbsent}.Take();
    for (RankCollectives& records : snapshot.looks.back().collectives) records.taken_ns += step_ns;
    const Verdict verdict = Judge(snapshot);
    EXPECT_EQ(OutcomeOf(verdict), "hung absent:2");
    EXPECT_EQ(verdict.findings.front().seconds, 60);
  }
}

TEST(Kinds, EachHasANameThatTheManualExplains) {
  const std::string manual = ReadFile(KINDS_PAGE, 1 << 20).value();
  for (const auto& [kind, checks] : RequiredChecks())
    EXPECT_NE(manual.find("`" + std::string(NameOf(kind)) + "`"), manual.npos) << NameOf(kind);
}

}  // namespace
}  // namespace hangscope::simulator
