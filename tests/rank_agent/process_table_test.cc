#include "rank_agent/agent/processes/process_table.h"

#include "rank_agent/agent/broker_search.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

class ProcessTableTest : public testing::Test {
 protected:
  Descendant& Start(pid_t pid, Rank rank, Rank size, const std::string& port = "29500") {
    return processes[pid] = {.stat = {.parent = 1, .start_ticks = static_cast<uint64_t>(pid)},
                             .slot = ++last_slot,
                             .python = true,
                             .inherited = RankClaim{rank, size},
                             .master_addr = "node-a",
                             .master_port = port};
  }

  std::vector<ProcessInfo> Scan() {
    table.Update(processes, now_ns += kSecond);
    return table.Status().processes;
  }

  Descendants processes;
  ProcessTable table;
  Slot last_slot = 0;
  int64_t now_ns = 0;
};

TEST_F(ProcessTableTest, AProcessKeepsWhatItInheritedBesideWhatItStates) {
  Descendant& process = Start(10, 1, 2);
  Scan();
  for (const char* store : {"1", "2", "3"}) {
    process.stated = {1, 2, store, "node-a", true};
    Scan();
  }
  const auto stores = testing::ElementsAre(testing::Field(&Membership::store, "29500"),
                                           testing::Field(&Membership::store, "2"),
                                           testing::Field(&Membership::store, "3"));
  EXPECT_THAT(Scan().at(0).memberships, stores);
}

TEST_F(ProcessTableTest, ASuccessorIsTheNextIncarnationAndARivalIsNot) {
  Start(10, 0, 2);
  Start(11, 0, 2, "1");
  EXPECT_EQ(Scan().at(1).incarnation, 0);
  processes.erase(10);
  Start(12, 0, 2);
  const auto rows = Scan();
  EXPECT_TRUE(rows.at(0).Exited());
  EXPECT_EQ(rows.at(1).incarnation, 0);
  EXPECT_EQ(rows.at(2).incarnation, 1);
}

TEST_F(ProcessTableTest, ACrashLoopDoesNotGrowIt) {
  for (pid_t pid = 10; pid < 300; ++pid) {
    processes.clear();
    Start(pid, 0, 1, std::to_string(pid));
    Scan();
  }
  EXPECT_LT(Scan().size(), 40);
  EXPECT_EQ(Scan().back().incarnation, 289);
}

TEST_F(ProcessTableTest, TheNextAgentGoesOnFromItsMemory) {
  Start(10, 0, 2).stated = {0, 2, "1", "node-a", true};
  Start(11, 1, 2);
  const auto before = Scan();
  table = ProcessTable({last_slot, table.Status()});
  processes.clear();
  Start(10, 0, 2);
  const auto after = Scan();
  EXPECT_EQ(after.at(0), before.at(0));
  EXPECT_TRUE(after.at(1).Exited());
}

TEST_F(ProcessTableTest, OnlyAWorldWithRanksElsewhereMovesTheBroker) {
  const auto store = [&](Learning learning) {
    Scan();
    return SharedStore(table.Rows(), learning, now_ns).value_or(Address{}).host;
  };
  Start(10, 0, 2);
  EXPECT_EQ(store(Learning::kAtOnce), "") << "the other may be about to start here";
  now_ns += 5 * kSecond;
  EXPECT_EQ(store(Learning::kAtOnce), "node-a");
  EXPECT_EQ(store(Learning::kOnceJoined), "");
  Start(11, 1, 2);
  EXPECT_EQ(store(Learning::kAtOnce), "");
}

}  // namespace
}  // namespace hangscope
