// What agents summarise, and the collector merges, gives the verdict that all the records give.
#include "collector/analysis/sources/witnesses.h"
#include "collector/gather/live/look_gatherer.h"
#include "collector/report/diagnosis_report.h"
#include "schemas/bus/codec.h"
#include "schemas/snapshot/snapshot_file.h"
#include "tests/collector/random_jobs.h"
#include "tools/simulator/simulated_looks.h"

namespace hangscope::simulator {
namespace {

// As in the largest job.
const LookQuery kQuery{DepthFor(1 << 20)};

// Takes one look after another through agents and a collector.
class Bus {
 public:
  explicit Bus(Rank world_size, Rank per_agent) : world_size_(world_size), per_agent_(per_agent) {}

  Summary Gather(const std::vector<RankCollectives>& all, Summary& earlier) {
    std::map<Rank, std::vector<RankCollectives>> by_agent;
    for (const RankCollectives& rank : all) by_agent[rank.rank / per_agent_].push_back(rank);
    std::vector<Share> shares;
    shares.reserve(by_agent.size());
    for (const auto& [agent, ranks] : by_agent) shares.push_back({0, {{0, ranks.front().rank}}});
    pieces_.Announce(shares);
    LookGatherer gatherer(world_size_, std::move(pieces_), earlier.fingerprint);
    pieces_sent = 0;
    for (auto share = shares.rbegin(); share != shares.rend(); ++share) {
      const auto& records = by_agent[share->targets.front().number / per_agent_];
      RankSet ranks;
      for (const RankCollectives& rank : records) ranks.Add(rank.rank);
      LookPacker packer(share->known);
      packer.AddRecords({records}, kQuery);
      const std::string answer = std::move(packer).Finish();
      for (const Piece& piece : Decode<LookAnswer>(answer).pieces)
        pieces_sent += piece.bytes ? 1 : 0;
      gatherer.Add(ranks, answer);
    }
    GatheredLook look = std::move(gatherer).Finish({}, RankSet::FirstN(world_size_));
    pieces_ = std::move(look.pieces);
    return look.TakeSummary(earlier);
  }

  int pieces_sent = 0;

 private:
  const Rank world_size_;
  const Rank per_agent_;
  KeptPieces pieces_;
};

// Keeps only the records of the fewest witnesses, in a job that moves.
Snapshot BySummaries(const Snapshot& whole, Rank per_agent) {
  Snapshot snapshot = whole;
  Bus bus(whole.world_size, per_agent);
  Summary none;
  Summary* earlier = &none;
  for (Look& look : snapshot.looks) {
    look.summary = bus.Gather(look.collectives, *earlier);
    earlier = &look.summary;
    const auto moves = [](const auto& entry) { return !entry.second.info.idle; };
    const bool last = &look == &snapshot.looks.back();
    const RankSet kept = last && std::ranges::any_of(look.directory, moves)
                             ? ChooseWitnesses(look.summary, 0)
                             : RankSet();
    std::erase_if(look.collectives, [&](const auto& one) { return !kept.Contains(one.rank); });
  }
  return ReadSnapshotFile(WriteSnapshotFile(snapshot));
}

// All of the verdict and its reasons, but for the lines that quote a culprit's own records.
std::string VerdictText(const Snapshot& snapshot) {
  const Verdict verdict = Judge(snapshot);
  Diagnosis diagnosis = InWords(snapshot, verdict);
  for (WordedFinding& finding : diagnosis.findings) {
    std::erase_if(finding.evidence, [](const std::string& line) {
      return line.find("where earlier steps entered") != line.npos;
    });
  }
  return DiagnosisText(diagnosis) + ExplanationText(Explain(verdict));
}

TEST(Summaries, GiveRandomJobsTheVerdictOfTheirRecords) {
  for (int seed = 0; seed < JobCount() / 3; ++seed) {
    const auto job = JobOf(seed);
    if (!job) continue;
    EXPECT_EQ(VerdictText(BySummaries(job->snapshot, 1 + seed % 8)), VerdictText(job->snapshot))
        << job->story;
  }
}

TEST(Summaries, GiveEachFaultOfAMeshItsVerdictFromFewRanksRecords) {
  for (const auto& [name, fault] : kFaultNames) {
    const Simulation simulation(MeshSchedule(256), {.fault = fault,
                                                    .culprit = 77,
                                                    .step = 40,
                                                    .run_ahead = fault == Fault::kCycle ? 0 : 2,
                                                    .ring_size = 400,
                                                    .start_ns = kStartNs});
    const Snapshot whole =
        LiveSnapshot(simulation, {fault == Fault::kSilent ? RankSet{77} : RankSet()});
    const Snapshot summarised = BySummaries(whole, 8);
    EXPECT_EQ(VerdictText(summarised), VerdictText(whole)) << name;
    EXPECT_EQ(Judge(summarised).Culprits(), fault == Fault::kNone ? RankSet() : RankSet{77})
        << name;
    EXPECT_LE(summarised.looks.back().collectives.size(), 32) << name;
    EXPECT_LE(summarised.looks.back().summary.stances.size(), 16) << name;
  }
}

TEST(Summaries, PinACycleOfThousandsOnItsRankWithNoRecords) {
  Schedule schedule = FlatSchedule(2048);
  schedule.groups.push_back({"1", "nccl", "", RankSet::FirstN(2048)});
  for (std::vector<Operation>& step : schedule.step)
    step.push_back({1, step[0].call, step[0].site});
  const Simulation simulation(
      schedule, {.fault = Fault::kCycle, .culprit = 1500, .step = 6, .start_ns = kStartNs});
  const Snapshot snapshot = BySummaries(LiveSnapshot(simulation), 64);
  const Verdict verdict = Judge(snapshot);
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_EQ(verdict.findings[0].kind, Kind::kCycle);
  EXPECT_EQ(verdict.Culprits(), RankSet{1500});
  EXPECT_EQ(WaitGraph(*verdict.facts).Cycles().at(0).ranks.size(), 2048);
  EXPECT_THAT(snapshot.looks.back().collectives, IsEmpty());
}

TEST(Summaries, ShowAMismatchThatAMovingJobHasRunPast) {
  const Simulation simulation(MeshSchedule(64), {.fault = Fault::kNone, .start_ns = kStartNs});
  Snapshot snapshot = LiveSnapshot(simulation);
  RankCollectives& odd = snapshot.looks.back().collectives[5];
  CollectiveRecord& record = odd.records[odd.records.size() - 48];
  Call call = odd.calls[record.call];
  ASSERT_FALSE(call.p2p);
  call.inputs[0].dtype = "Int";
  record.call = CallIndex(call, odd);
  const Verdict verdict = Judge(snapshot = BySummaries(snapshot, 8));
  EXPECT_EQ(verdict.findings.at(0).kind, Kind::kMismatch);
  EXPECT_EQ(verdict.Culprits(), RankSet{5});
}

// Ranks 0 to 68 meet, each step with another of them late. Then rank 0 meets the last three.
Snapshot LateOnlyByWaiting(bool with_ends) {
  Schedule schedule = FlatSchedule(72);
  schedule.groups = {{"1", "nccl", "", RankSet::FirstN(69)}, {"2", "nccl", "", {0, 69, 70, 71}}};
  const Operation second{1, schedule.step[0][0].call, schedule.step[0][0].site};
  schedule.step[0].push_back(second);
  for (const Rank rank : {69, 70, 71}) schedule.step[rank] = {second};
  Snapshot snapshot =
      LiveSnapshot(Simulation(schedule, {.fault = Fault::kNone, .start_ns = kStartNs}));
  for (RankCollectives& rank : snapshot.looks.back().collectives) {
    for (CollectiveRecord& record : rank.records) {
      const bool first = rank.groups[record.group].name == "1";
      const bool late = first ? rank.rank == 1 + record.sequence % 68 : rank.rank == 0;
      record.finished_ns = first && !with_ends ? 0 : record.entered_ns + 60'000'000;
      record.entered_ns += late ? 60'000'000 : 0;
    }
  }
  return snapshot;
}

TEST(Summaries, SpareARankThatWaitsForMembersWhoAreNoWitnesses) {
  for (const bool with_ends : {true, false}) {
    Snapshot snapshot = LateOnlyByWaiting(with_ends);
    EXPECT_THAT(Judge(snapshot).findings, IsEmpty());
    Look& look = snapshot.looks.back();
    look.summary = Summarise(look.collectives);
    std::erase_if(look.collectives,
                  [](const RankCollectives& one) { return one.rank > 8 && one.rank < 69; });
    EXPECT_THAT(Judge(snapshot).findings, IsEmpty()) << with_ends;
  }
}

TEST(Summaries, FindAStragglerAmongThousandsWhoseEndsAreUnknown) {
  Snapshot snapshot = LiveSnapshot(Simulation(
      FlatSchedule(2048), {.fault = Fault::kStraggler, .culprit = 37, .start_ns = kStartNs}));
  Look& look = snapshot.looks.back();
  for (RankCollectives& rank : look.collectives) {
    rank.groups[0].backend = "gloo";
    for (CollectiveRecord& record : rank.records) record.finished_ns = 0;
  }
  look.summary = Summarise(look.collectives);
  std::erase_if(look.collectives, [kept = ChooseWitnesses(look.summary)](const auto& one) {
    return !kept.Contains(one.rank);
  });
  EXPECT_EQ(Judge(snapshot).Culprits(), RankSet{37});
}

TEST(Summaries, RanksThatSeldomMeetDoNotCrowdOutAStraggler) {
  Snapshot snapshot = Combined(
      LiveSnapshot(Simulation(FlatSchedule(24), {.fault = Fault::kNone, .start_ns = kStartNs})),
      LiveSnapshot(Simulation(FlatSchedule(40),
                              {.fault = Fault::kStraggler, .culprit = 7, .start_ns = kStartNs})));
  for (RankCollectives& rank : snapshot.looks.back().collectives) {
    const uint32_t world = GroupIndex({"all", "nccl", "", RankSet::FirstN(64)}, rank);
    rank.records.insert(rank.records.begin(), {world, 0, 1, 1, Progress::kFinished});
  }
  EXPECT_EQ(Judge(BySummaries(snapshot, 8)).Culprits(), RankSet{31});
}

TEST(Summaries, ALaterLookBringsOnlyWhatHasChanged) {
  const Simulation simulation(MeshSchedule(64), {.culprit = 5, .start_ns = kStartNs});
  Bus bus(64, 8);
  Summary none;
  Summary first = bus.Gather(LookAt(simulation, 0).collectives, none);
  EXPECT_GE(bus.pieces_sent, 16);
  Summary second = bus.Gather(LookAt(simulation, 1).collectives, first);
  EXPECT_EQ(bus.pieces_sent, 0);
  EXPECT_EQ(second.rows.at(63).taken_ns, kStartNs + 1'000'000'000);
  EXPECT_EQ(first.positions.size(), 64);

  std::vector<RankCollectives> records = LookAt(simulation, 2).collectives;
  records[40].records.back().entered_ns += 1;
  const Summary third = bus.Gather(records, second);
  EXPECT_EQ(bus.pieces_sent, 1);
  EXPECT_EQ(third.rows.size(), 64);
  EXPECT_EQ(third.EntriesOf(third.rows[40]).back().entered_ns,
            records[40].records.back().entered_ns);
}

TEST(Summaries, TheSimulatorsShortCutGivesTheAgentsOwnAnswer) {
  for (const auto& [name, fault] : kFaultNames) {
    const Simulation simulation(
        MeshSchedule(128), {.fault = fault, .culprit = 77, .run_ahead = 3, .start_ns = kStartNs});
    SimulatedLooks looks(simulation);
    for (Rank first = 0; first < 128; first += 8) {
      RankSet ranks;
      ranks.AddRange(first, first + 7);
      LookPacker quick({});
      LookPacker plain({});
      looks.AddSummaries(ranks, kQuery, kStartNs, quick);
      plain.AddRecords(RecordsOf(simulation, ranks, {}, kStartNs), kQuery);
      EXPECT_TRUE(std::move(quick).Finish() == std::move(plain).Finish()) << name << first;
    }
  }
}

}  // namespace
}  // namespace hangscope::simulator
