#include <gmock/gmock.h>

#include <fstream>

#include "collector/report/words/device_trouble.h"
#include "rank_agent/agent/collectives/nccl_twins.h"
#include "rank_agent/agent/devices/infiniband.h"
#include "schemas/summary/communicators.h"

namespace hangscope {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

RankCollectives PyTorchsRecords() {
  return {.groups = {{"0", "nccl", "default_pg", {0, 1}}},
          .calls = {{"all_reduce"}, {"_all_gather_base"}},
          .records = {{0, 0, 1, 1000, Progress::kFinished, kNoSite, 9000}, {0, 1, 2, 2000}}};
}

RankCollectives PluginsRecords() {
  return {.groups = {{.name = "torchs", .backend = "nccl", .size = 2, .positions = {0}},
                     {.name = "own", .backend = "nccl", .size = 2, .positions = {0}}},
          .calls = {{"all_reduce"}, {"all_gather"}},
          .records = {{0, 0, 1, 1010, Progress::kFinished, kNoSite, 1500, 1200},
                      {1, 0, 1, 1600, Progress::kFinished, kNoSite, 1800, 1700},
                      {0, 1, 2, 2010, Progress::kStarted, kNoSite, 0, 2100}}};
}

TEST(NcclTwins, PyTorchsRecordGainsTheTimesAndAnotherCommunicatorStays) {
  RankCollectives merged = PyTorchsRecords();
  NcclTwins().Merge(PluginsRecords(), merged);
  ASSERT_EQ(merged.records.size(), 3);
  EXPECT_EQ(merged.records[0].started_ns, 1200);
  EXPECT_EQ(merged.records[0].finished_ns, 1500);
  EXPECT_EQ(merged.records[1].progress, Progress::kStarted);
  EXPECT_EQ(merged.groups[merged.records[2].group].name, "own");
  EXPECT_EQ(merged.calls[merged.records[2].call].operation, "all_reduce");
}

TEST(NcclTwins, ACommunicatorStaysPyTorchsWhenItsRecordsAreGone) {
  NcclTwins twins;
  RankCollectives first = PyTorchsRecords();
  twins.Merge(PluginsRecords(), first);
  RankCollectives later;
  twins.Merge(PluginsRecords(), later);
  ASSERT_EQ(later.records.size(), 1);
  EXPECT_EQ(later.groups[later.records[0].group].name, "own");
}

TEST(Communicators, OneRanksWordDropsADuplicateOnAll) {
  RankCollectives knows = PyTorchsRecords();
  NcclTwins().Merge(PluginsRecords(), knows);
  RankCollectives unaware = PluginsRecords();
  unaware.rank = 1;
  for (ProcessGroup& group : unaware.groups) group.positions = {1};
  Communicators communicators;
  communicators.Add(knows);
  communicators.Add(unaware);
  communicators.Conclude();
  communicators.DropDuplicates(unaware);
  communicators.Resolve(unaware);
  ASSERT_EQ(unaware.records.size(), 1);
  EXPECT_EQ(unaware.groups[unaware.records[0].group].name, "own");
  EXPECT_EQ(unaware.groups[0].members, RankSet({0, 1}));
}

TEST(Communicators, ARankThatDidNotAnswerIsAMemberOnlyWhereItMustBe) {
  const auto resolve = [](int32_t size, const RankSet& world) {
    RankCollectives records{.groups = {{.name = "c", .size = size, .positions = {0}}},
                            .calls = {{.operation = "send", .p2p = true, .peer = 1}},
                            .records = {{}}};
    Communicators communicators;
    communicators.Add(records);
    communicators.Conclude(world);
    communicators.Resolve(records);
    return std::pair(records.groups[0].members, records.calls[records.records[0].call].peer);
  };
  EXPECT_EQ(resolve(2, {0, 1}), std::pair(RankSet({0, 1}), 1));
  EXPECT_EQ(resolve(3, {0, 1, 2}), std::pair(RankSet({0, 1, 2}), kNoPeer));
  EXPECT_EQ(resolve(2, {0, 1, 2}), std::pair(RankSet(), kNoPeer));
}

TEST(Infiniband, OnlyWhatChangedDuringTheJobIsTrouble) {
  const auto folder = std::filesystem::path(testing::TempDir()) / ("ib" + std::to_string(getpid()));
  const auto write = [&](const std::string& adapter, const std::string& file, const char* text) {
    const auto path = folder / adapter / "ports/1" / file;
    create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write("mlx5_0", "state", "4: ACTIVE");
  write("mlx5_0", "rate", "400 Gb/sec (4X NDR)");
  write("mlx5_0", "counters/symbol_error", "7");
  write("mlx5_0", "counters/link_downed", "N/A (no PMA)");
  write("mlx5_1", "state", "1: DOWN");
  write("mlx5_2", "state", "4: ACTIVE");
  write("mlx5_3", "state", "4: ACTIVE");
  write("mlx5_3", "rate", "400 Gb/sec (4X NDR)");
  write("mlx5_3", "hw_counters/local_ack_timeout_err", "5");
  write("mlx5_3", "counters/port_xmit_data", "100");
  PortMonitor monitor(folder);
  EXPECT_THAT(TroublesOf(HostDevices{.ports = monitor.Read({})}), IsEmpty());

  write("mlx5_0", "state", "1: DOWN");
  write("mlx5_0", "counters/symbol_error", "10");
  write("mlx5_0", "counters/link_downed", "40");
  write("mlx5_1", "counters/link_downed", "255");
  remove_all(folder / "mlx5_2");
  write("mlx5_3", "rate", "100 Gb/sec (1X NDR)");
  write("mlx5_3", "hw_counters/local_ack_timeout_err", "95");
  write("mlx5_3", "counters/port_xmit_data", "350");
  const std::vector<NetworkPort> ports = monitor.Read({});
  EXPECT_THAT(
      TroublesOf(HostDevices{.ports = ports}),
      ElementsAre("port mlx5_0:1 was active, and is DOWN",
                  "port mlx5_0:1 has had errors during the job: symbol_error +3",
                  "port mlx5_1:1 may hide errors: its link_downed is full",
                  "port mlx5_2:1 was active, and is GONE",
                  "port mlx5_3:1 has slowed from 400 Gb/sec (4X NDR) to 100 Gb/sec (1X NDR)",
                  "port mlx5_3:1 has had errors during the job: local_ack_timeout_err +90"));
  EXPECT_EQ(ports[3].bytes_during_job, 1000);
  EXPECT_EQ(ports[3].errors.at(0).recent, 90);
  EXPECT_EQ(monitor.Read({})[3].errors.at(0).recent, 0);
  remove_all(folder);
  EXPECT_FALSE(PortMonitor(folder).HasPorts());
}

}  // namespace
}  // namespace hangscope
