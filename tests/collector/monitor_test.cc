// The watchdog's decisions, on a clock that the tests turn.
#include "collector/watchdog/monitor.h"

#include "tests/collector/simulated_snapshot.h"

namespace hangscope {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::Le;
using testing::SizeIs;

const RankSet kAll = RankSet::FirstN(4);

class MonitorTest : public testing::Test {
 protected:
  MonitorTest() {
    Move();
    Pass(100);
    looks = 0;
  }

  void Move() {
    pulse = {.world_size = 4, .moving = kAll};
    diagnosis = {JobState::kHealthy};
  }

  void Halt(Kind kind, JobState state = JobState::kHung) {
    pulse = {.world_size = 4, .idle = kAll};
    diagnosis = {
        state, "", {{.kind = kind, .state = state, .culprits = {2}, .waiting = {0, 1, 3}}}};
    diagnosis.findings[0].stuck = kind == Kind::kMismatch;
    began = seconds;
  }

  void Restart(const WatchSettings& settings) {
    monitor.emplace(settings);
    Pass(20);
  }

  void Pass(double duration) {
    for (const double end = seconds + duration; seconds < end; seconds += 0.25) {
      const Instant now(FromSeconds(seconds));
      failures += monitor->OnPulse(pulse, now) ? 1 : 0;
      if (monitor->WantsLook(now)) {
        ++looks;
        const Monitor::Ruling ruling = monitor->OnLook(diagnosis, now);
        if (ruling == Monitor::Ruling::kIncident) incidents.push_back(seconds - began);
        if (ruling == Monitor::Ruling::kNotice) notices.push_back(seconds - began);
      }
      for (std::string& remark : monitor->TakeRemarks()) remarks.push_back(std::move(remark));
    }
  }

  static auto OneBetween(double least, double most) {
    return ElementsAre(AllOf(Ge(least), Le(most)));
  }

  std::optional<Monitor> monitor{WatchSettings()};
  Pulse pulse;
  Diagnosis diagnosis;
  double seconds = 0;
  double began = 0;
  int looks = 0;
  int failures = 0;
  std::vector<double> incidents;
  std::vector<double> notices;
  std::vector<std::string> remarks;
};

TEST_F(MonitorTest, AHealthyJobIsLookedAtSeldom) {
  Pass(3600);
  EXPECT_THAT(looks, AllOf(Ge(60), Le(85)));
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, SoIsOneThatPausesAllTheTime) {
  for (int step = 0; step < 600; ++step) {
    pulse = {.world_size = 4, .idle = kAll};
    Pass(5);
    Move();
    Pass(1);
  }
  EXPECT_LE(looks, 3600 / 15 + 25);
  Halt(Kind::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(29, 50));
}

TEST_F(MonitorTest, AWaitCountsFromTheEndOfAnAnnouncedPause) {
  pulse = {.world_size = 4, .idle = kAll, .pausing = {2}};
  Pass(3600);
  EXPECT_THAT(remarks, IsEmpty());
  Halt(Kind::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(28, 32));
}

TEST_F(MonitorTest, OneHangIsOneIncidentAndRecoveryIsNoted) {
  Halt(Kind::kAbsent);
  Pass(3600);
  EXPECT_THAT(incidents, OneBetween(29, 30));
  EXPECT_THAT(remarks, IsEmpty());
  Move();
  Pass(3);
  EXPECT_THAT(remarks, ElementsAre(HasSubstr("recovered")));
  Halt(Kind::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, SizeIs(2));
}

TEST_F(MonitorTest, APauseThatTheJobCameBackFromStretchesTheLimit) {
  Halt(Kind::kAbsent);
  Pass(26);
  Move();
  Pass(60);
  Halt(Kind::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(40, 54));
}

TEST_F(MonitorTest, ButNotALimitThatWasSet) {
  Restart({.hang_after = 10});
  Halt(Kind::kAbsent);
  Pass(8);
  Move();
  Pass(60);
  Halt(Kind::kAbsent);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(9, 10));
}

TEST_F(MonitorTest, WhatIsCertainIsReportedAtOnce) {
  Halt(Kind::kMismatch);
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(1, 3));
}

TEST_F(MonitorTest, AFaultSeenOnlyOnceIsNone) {
  Halt(Kind::kMismatch);
  Pass(0.5);
  ASSERT_EQ(looks, 1);
  Move();
  Pass(100);
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, AMismatchThatRunsOnIsReportedOnceAndHidesNoLaterHang) {
  const Finding mismatch{.kind = Kind::kMismatch, .state = JobState::kFailed, .culprits = {1}};
  diagnosis = {JobState::kFailed, "", {mismatch}};
  began = seconds;
  Pass(600);
  EXPECT_THAT(incidents, OneBetween(0, 50));
  Halt(Kind::kAbsent);
  diagnosis.findings.insert(diagnosis.findings.begin(), mismatch);
  Pass(100);
  EXPECT_THAT(incidents, SizeIs(2));
}

TEST_F(MonitorTest, WorkGetsOneNoticeAndIsAHangOnlyPastTheSlowLimit) {
  Restart({.hang_after = 5, .slow_limit = 600});
  Halt(Kind::kBusy, JobState::kSlow);
  Pass(590);
  EXPECT_THAT(notices, OneBetween(4, 6));
  EXPECT_THAT(incidents, IsEmpty());
  Pass(100);
  EXPECT_THAT(incidents, OneBetween(599, 601));
  EXPECT_TRUE(monitor->Overdue());
}

TEST_F(MonitorTest, AShortLullInLongWorkIsNoHang) {
  for (int round = 0; round < 10; ++round) {
    Halt(Kind::kBusy, JobState::kSlow);
    Pass(60);
    Halt(Kind::kAbsent);
    Pass(10);
  }
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, ARankThatGoesOnTrainingIsNeverOverdue) {
  Halt(Kind::kBusy, JobState::kSlow);
  pulse = {.world_size = 4, .moving = {2}, .idle = {0, 1, 3}};
  Pass(7200);
  EXPECT_THAT(notices, SizeIs(1));
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, TimeSpentSuspendedDoesNotCount) {
  Halt(Kind::kAbsent);
  Pass(20);
  pulse.stopped = kAll;
  Pass(3600);
  pulse.stopped = {};
  Pass(20);
  seconds += 3600;  // The watchdog itself is stopped.
  Pass(3);
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, AStragglerMustLastAndGetsOneNotice) {
  const Diagnosis slow{
      JobState::kSlow, "", {{.kind = Kind::kStraggler, .state = JobState::kSlow, .culprits = {2}}}};
  diagnosis = slow;
  while (looks == 0) Pass(1);
  Move();
  Pass(100);
  EXPECT_THAT(notices, IsEmpty());
  diagnosis = slow;
  Pass(3600);
  EXPECT_THAT(notices, SizeIs(1));
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, AHostLostWhileTheJobMovesIsOnlyRemarkedOn) {
  pulse = {.world_size = 4, .moving = {0, 1, 3}, .unheard = {2}};
  Pass(600);
  EXPECT_THAT(remarks, ElementsAre(HasSubstr("lost sight of rank 2")));
  Halt(Kind::kSilent);
  pulse = {.world_size = 4, .idle = {0, 1, 3}, .unheard = {2}};
  Pass(600);
  EXPECT_THAT(incidents, IsEmpty());
}

TEST_F(MonitorTest, AFailureIsExaminedOnceAnAttemptAndNotIfTheJobWasAskedToEnd) {
  pulse.failed = {2};
  pulse.asked_to_end = true;
  Pass(10);
  EXPECT_EQ(failures, 0);
  pulse.asked_to_end = false;
  Pass(10);
  pulse.failed = {1, 2};
  Pass(10);
  EXPECT_EQ(failures, 1);
  EXPECT_FALSE(monitor->IsAnotherAttempt(pulse));
  pulse.attempt = 1;
  EXPECT_TRUE(monitor->IsAnotherAttempt(pulse));
}

TEST(WallClock, AStepOfItChangesNoVerdictOfTheWatchdogs) {
  using namespace simulator;
  for (const auto& [fault, state] :
       {std::pair(Fault::kNone, JobState::kHealthy), {Fault::kAbsent, JobState::kHung}}) {
    for (const int64_t step_ns : {-3'600'000'000'000, 3'600'000'000'000}) {
      Snapshot snapshot = LiveSnapshot({MeshSchedule(8), {.fault = fault, .start_ns = kStartNs}});
      snapshot.waited_seconds = 12;
      for (RankCollectives& records : snapshot.looks.back().collectives)
        records.taken_ns += step_ns;
      const Diagnosis diagnosis = Diagnose(snapshot);
      EXPECT_EQ(diagnosis.state, state);
      for (const Finding& finding : diagnosis.findings) EXPECT_EQ(finding.seconds, 12);
    }
  }
}

}  // namespace
}  // namespace hangscope
