// Replays a job's pulses and looks to the monitor, on a clock that the tests turn.
#include "collector/monitor/monitor.h"

#include "tests/collector/simulated_snapshot.h"

namespace hangscope::simulator {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::Le;
using testing::SizeIs;

class MonitorTest : public testing::Test {
 protected:
  MonitorTest() { Restart({.slow_limit = 1800}); }

  void Restart(const Monitor::Settings& settings) {
    monitor.emplace(settings);
    Become(Fault::kNone);
    Pass(100);
    looks = 0;
  }

  // Each fault strikes at a later step than the one before, unless the job has stayed where it was.
  void Become(Fault fault, Rank culprit = 2, bool same_step = false) {
    step += same_step ? 0 : 1000;
    const int64_t now_ns = kStartNs + static_cast<int64_t>(seconds * 1e9);
    job.emplace(FlatSchedule(4), Scenario{fault, culprit, step, 0, 0, 100, 0, now_ns});
    began = seconds;
  }

  Snapshot Glance() const {
    Snapshot one{.world_size = 4, .looks = {LookAt(*job, seconds, gaps)}};
    if (change) change(one);
    return one;
  }

  void Step(const Event& event) {
    Actions actions = monitor->Step(event, Instant(FromSeconds(seconds)));
    Note(actions);
    if (actions.look == Actions::kNone) return;
    if (actions.restarted || actions.look == Actions::kExamineFailure) snapshot.looks.clear();
    if (snapshot.looks.size() == 4) snapshot.looks.erase(snapshot.looks.begin());
    Snapshot glance = Glance();
    if (!recorded)
      DropRecords(glance, RankSet::FirstN(actions.look == Actions::kSampleAndLook ? 4 : 0));
    snapshot.looks.push_back(glance.looks.front());
    ++looks;
    seconds += look_takes;
    monitor->Brief(snapshot, Instant(FromSeconds(seconds)));
    const Verdict verdict = Judge(snapshot);
    actions = monitor->Step(&verdict, Instant(FromSeconds(seconds)));
    Note(actions);
    if (actions.report) reported = InWords(snapshot, verdict);
    if (actions.settled) shown.push_back(verdict.state);
  }

  void Note(const Actions& actions) {
    if (actions.report) incidents.push_back(seconds - began);
    if (!actions.mentions.empty()) mentions.push_back(seconds - began);
    if (actions.terminate) endings.push_back(seconds - began);
    for (const Notice& notice : actions.notices) notices.push_back(notice.type);
  }

  void Pass(double duration) {
    for (const double end = seconds + duration; seconds < end; seconds += 0.25) {
      Snapshot glance{.looks = {Look{}}};
      for (Rank rank = 0; rank < 4; ++rank)
        glance.looks[0].directory[rank].info = job->InfoOf(rank);
      if (change) change(glance);
      Pulse pulse{.world_size = 4};
      for (auto& [rank, placed] : glance.looks[0].directory) {
        placed.info.idle |= !recorded;
        pulse.Add(rank, placed.info, placed.info.idle, !gaps.unheard.Contains(rank));
      }
      Step(pulse);
    }
  }

  void Fail(Rank rank, const Ending& how) {
    Ending ending = how;
    ending.time_ns = ending.cause_ns = kStartNs + static_cast<int64_t>(seconds * 1e9);
    change = [=, earlier = change](Snapshot& one) {
      if (earlier) earlier(one);
      ChangeProcess(one, rank, [&](ProcessInfo& info) { info.ending = ending; });
    };
  }

  void Mark(const RankSet& ranks, const std::function<void(ProcessInfo&)>& mark) {
    change = [=](Snapshot& one) {
      for (const Rank rank : ranks.ToVector()) ChangeProcess(one, rank, mark);
    };
  }

  static auto OneBetween(double least, double most) {
    return ElementsAre(AllOf(Ge(least), Le(most)));
  }

  const Ending crash{.signal = SIGSEGV, .announced = true};
  const Ending timeout{.exceptions = {{"DistBackendError", "timed out"}}, .announced = true};

  std::optional<Monitor> monitor;
  std::optional<Simulation> job;
  Gaps gaps;
  std::function<void(Snapshot&)> change;
  bool recorded = true;
  double look_takes = 0;
  Snapshot snapshot{
      .world_size = 4, .live = true, .knocks = {{KnockAnswer{KnockAnswer::kNoAnswer}}}};
  int64_t step = 0;
  double seconds = 0;
  double began = 0;

  int looks = 0;
  std::vector<double> incidents;
  std::vector<double> mentions;
  std::vector<double> endings;
  std::vector<Notice::Type> notices;
  std::vector<JobState> shown;
  Diagnosis reported;
};

TEST_F(MonitorTest, AHealthyJobIsLookedAtSeldom) {
  Pass(3600);
  EXPECT_THAT(looks, AllOf(Ge(60), Le(85)));
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, SoIsOneThatPausesAllTheTime) {
  for (int round = 0; round < 600; ++round) {
    Mark({0, 1, 2, 3}, [](ProcessInfo& info) { info.idle = true; });
    Pass(5);
    change = {};
    Pass(1);
  }
  EXPECT_LE(looks, 3600 / 15 + 25);
  Become(Fault::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(29, 50));
}

TEST_F(MonitorTest, AWaitCountsFromTheEndOfAnAnnouncedPause) {
  Become(Fault::kAbsent);
  Mark({2}, [](ProcessInfo& info) { info.pausing = true; });
  Pass(3600);
  EXPECT_THAT(notices, IsEmpty());
  change = {};
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(3628, 3632));
}

TEST_F(MonitorTest, OneHangIsOneIncidentAndRecoveryIsNoted) {
  Become(Fault::kAbsent);
  Pass(3600);
  EXPECT_THAT(incidents, OneBetween(29, 31));
  EXPECT_THAT(notices, IsEmpty());
  Become(Fault::kNone);
  Pass(3);
  EXPECT_THAT(notices, ElementsAre(Notice::kRecovered));
}

TEST_F(MonitorTest, AHangOrACrashJustAfterARecoveryIsAnotherIncident) {
  Restart({.hang_after = 10, .slow_limit = 1800});
  for (const Rank culprit : {2, 2, 1}) {
    Become(Fault::kAbsent, culprit);
    Pass(20);
    EXPECT_EQ(reported.Implicated(), RankSet{culprit});
    Become(Fault::kNone);
    Pass(0.25);
  }
  Become(Fault::kAbsent, 3);
  Fail(3, crash);
  Pass(20);
  EXPECT_THAT(incidents, SizeIs(4));
  EXPECT_EQ(reported.state, JobState::kFailed);
}

TEST_F(MonitorTest, APulseThatIsOlderThanTheLookAtAFailureIsNoRestart) {
  Become(Fault::kAbsent);
  Fail(2, crash);
  Step(Question{true});
  ASSERT_THAT(incidents, SizeIs(1));
  Step(Pulse{.world_size = 4, .moving = RankSet::FirstN(4)});
  Pass(10);
  EXPECT_THAT(incidents, SizeIs(1));
}

TEST_F(MonitorTest, AJobThatDiesOfItsHangHasNoSecondIncident) {
  Become(Fault::kAbsent);
  Pass(600);
  Fail(0, timeout);
  Pass(5);
  Fail(2, {.signal = SIGKILL});
  Pass(100);
  EXPECT_THAT(incidents, SizeIs(1));
  EXPECT_THAT(notices, ElementsAre(Notice::kFailedSince));
}

TEST_F(MonitorTest, AJobThatOutlivesAFailureIsStillWatched) {
  Fail(3, crash);
  Pass(600);
  EXPECT_THAT(incidents, SizeIs(1));
  Become(Fault::kAbsent, 1);
  Pass(100);
  ASSERT_THAT(incidents, SizeIs(2));
  EXPECT_EQ(reported.state, JobState::kHung);
  EXPECT_EQ(reported.findings.front().culprits, RankSet{1});
}

TEST_F(MonitorTest, ASignalThatTheJobOutlivesHidesNoHang) {
  Mark({0, 1, 2, 3}, [](ProcessInfo& info) { info.asked_to_end = true; });
  Pass(10);
  Become(Fault::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(29, 31));
}

TEST_F(MonitorTest, APauseThatTheJobCameBackFromStretchesTheLimit) {
  Become(Fault::kAbsent);
  Pass(26);
  Become(Fault::kNone);
  Pass(60);
  Become(Fault::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(40, 54));
}

TEST_F(MonitorTest, ButNotALimitThatWasSet) {
  Restart({.hang_after = 10, .slow_limit = 1800});
  Become(Fault::kAbsent);
  Pass(8);
  Become(Fault::kNone);
  Pass(60);
  Become(Fault::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(9, 11));
}

TEST_F(MonitorTest, WhatIsCertainIsReportedAndEndedAtOnce) {
  Restart({.slow_limit = 1800, .terminates = true});
  Become(Fault::kMismatch);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(1, 3));
  EXPECT_EQ(endings, incidents);
}

TEST_F(MonitorTest, WithoutProofTheJobIsEndedOnlyAtTheSlowLimit) {
  Restart({.slow_limit = 600, .terminates = true});
  Become(Fault::kAbsent);
  Pass(700);
  EXPECT_THAT(incidents, OneBetween(29, 31));
  EXPECT_THAT(notices, ElementsAre(Notice::kNoProof));
  EXPECT_THAT(endings, OneBetween(599, 601));
}

TEST_F(MonitorTest, AFaultSeenOnlyOnceIsNone) {
  Become(Fault::kMismatch);
  Pass(0.5);
  ASSERT_EQ(looks, 1);
  Become(Fault::kNone);
  Pass(100);
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, AMismatchThatRunsOnIsReportedOnceAndHidesNoLaterHang) {
  change = [](Snapshot& one) {
    for (RankCollectives& rank : one.looks.back().collectives) {
      const uint32_t side = GroupIndex({"1", "nccl", "", RankSet::FirstN(4)}, rank);
      const uint32_t call = CallIndex({rank.rank == 1 ? "barrier" : "broadcast"}, rank);
      rank.records.insert(rank.records.begin(), {side, call, 1, 1, Progress::kFinished});
    }
  };
  Pass(600);
  EXPECT_THAT(incidents, SizeIs(1));
  Become(Fault::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, SizeIs(2));
}

TEST_F(MonitorTest, WorkGetsOneLineAndIsAHangOnlyPastTheSlowLimit) {
  Restart({.hang_after = 5, .slow_limit = 600});
  Become(Fault::kBusy);
  Pass(590);
  EXPECT_THAT(mentions, OneBetween(4, 6));
  EXPECT_THAT(incidents, IsEmpty());
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(599, 601));
}

TEST_F(MonitorTest, AShortLullInLongWorkIsNoHang) {
  Become(Fault::kBusy);
  for (int round = 0; round < 10; ++round) {
    Pass(60);
    change = [](Snapshot& one) {
      for (Activity& activity : one.looks.back().activity)
        activity.cpu_ns = activity.page_faults = 0;
    };
    Pass(10);
    change = {};
  }
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, ARankThatGoesOnTrainingIsNeverOverdue) {
  Become(Fault::kBusy);
  change = [this](Snapshot& one) {
    ChangeProcess(one, 2, [](ProcessInfo& info) { info.idle = false; });
    ChangeActivity(one, 2, [&](Activity& activity, int64_t) { activity.reports = looks + 1; });
  };
  Pass(7200);
  EXPECT_THAT(mentions, SizeIs(1));
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, TimeSpentSuspendedDoesNotCount) {
  Become(Fault::kAbsent);
  Pass(20);
  Mark({0, 1, 2, 3}, [](ProcessInfo& info) { info.state = ProcessState::kStopped; });
  Pass(3600);
  change = {};
  Pass(20);
  seconds += 3600;  // The watchdog itself is stopped.
  Pass(3);
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, ASlowRoundCountsInFull) {
  look_takes = 8;
  Become(Fault::kAbsent);
  Pass(100);
  ASSERT_THAT(incidents, OneBetween(29, 45));
  EXPECT_NEAR(reported.findings.front().seconds, incidents.front(), 2);
}

TEST_F(MonitorTest, AStragglerMustLastAndGetsOneLine) {
  Become(Fault::kStraggler);
  while (looks == 0) Pass(1);
  Become(Fault::kNone);
  Pass(100);
  EXPECT_THAT(mentions, IsEmpty());
  Become(Fault::kStraggler);
  Pass(3600);
  EXPECT_THAT(mentions, SizeIs(1));
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, AHostLostWhileTheJobMovesGetsAsLongAsWork) {
  gaps.unheard = {2};
  Pass(600);
  EXPECT_THAT(notices, ElementsAre(Notice::kLostSight));
  Become(Fault::kSilent);
  Pass(1700);
  EXPECT_THAT(mentions, OneBetween(29, 32));
  EXPECT_THAT(incidents, IsEmpty());
  Pass(200);
  EXPECT_THAT(incidents, SizeIs(1));
}

TEST_F(MonitorTest, AJobWithoutRecordsIsWatchedByItsStacks) {
  recorded = false;
  Restart({.slow_limit = 1800});
  Pass(600);
  EXPECT_THAT(incidents, IsEmpty());
  Become(Fault::kAbsent);
  Pass(600);
  ASSERT_THAT(incidents, OneBetween(30, 42));
  EXPECT_EQ(reported.findings.front().culprits, RankSet{2});
  Become(Fault::kNone);
  Pass(20);
  EXPECT_THAT(notices, ElementsAre(Notice::kRecovered));
}

TEST_F(MonitorTest, ThePageCallsAHangWhenTheWatchdogDoes) {
  Become(Fault::kAbsent);
  for (int second = 0; second < 40; ++second) {
    Step(Question());
    Pass(1);
    EXPECT_EQ(std::ranges::count(shown, JobState::kHung) > 0, !incidents.empty());
  }
  EXPECT_THAT(incidents, SizeIs(1));
}

TEST_F(MonitorTest, OneThatOnlyAnswersLeavesTheJobAloneAndGoesByTheRecordsAges) {
  Restart({});
  Become(Fault::kAbsent);
  Pass(100);
  EXPECT_EQ(looks, 0);
  snapshot.looks.clear();
  Step(Question());
  Pass(3);
  EXPECT_THAT(shown, ElementsAre(JobState::kHung));
  EXPECT_THAT(incidents, IsEmpty());
}

TEST(BlindSpots, AJobWithNoRanksIsToldOfOnce) {
  BlindSpots spots;
  std::vector<Notice> notices;
  spots.OnPulse({}, 0, notices);
  EXPECT_THAT(notices, IsEmpty());
  for (const double time : {61, 3600}) spots.OnPulse({}, time, notices);
  EXPECT_THAT(notices, ElementsAre(testing::Field(&Notice::type, Notice::kNoRanks)));
}

TEST(BlindSpots, MissingRanksAreToldOfOnlyOnceTheJobMoves) {
  BlindSpots spots;
  std::vector<Notice> notices;
  for (const double time : {0, 1000})
    spots.OnPulse({.world_size = 4, .idle = {0, 1}}, time, notices);
  EXPECT_THAT(notices, IsEmpty());
  for (const double time : {2000, 3000, 4000})
    spots.OnPulse({.world_size = 4, .moving = {0, 1}}, time, notices);
  EXPECT_THAT(notices, ElementsAre(testing::Field(&Notice::ranks, RankSet{2, 3})));
}

}  // namespace
}  // namespace hangscope::simulator
