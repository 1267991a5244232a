#include "rank_agent/inspect/proc/rank_finder.h"

#include "tests/matchers.h"

namespace hangscope {
namespace {

using testing::Pair;

Descendant Process(pid_t parent, std::optional<Rank> inherited, std::optional<Rank> stated = {}) {
  Descendant process{.stat = {.parent = parent}, .python = true};
  if (inherited) process.inherited = RankClaim{*inherited};
  if (stated) process.stated = RankClaim{*stated};
  return process;
}

TEST(RankFinder, AnUnknownLauncherShowsByTheRanksItStarts) {
  Descendants processes = {{2, Process(1, 0)}, {3, Process(2, 0)}, {4, Process(2, 1)}};
  EXPECT_THAT(FindRanks(processes), ElementsAre(Pair(0, 3), Pair(1, 4)));
}

TEST(RankFinder, ALaunchersFirstChildIsNoHelperOnceItHasSiblings) {
  Descendants processes = {{2, Process(1, 0)}, {3, Process(2, 0)}};
  EXPECT_THAT(FindRanks(processes), ElementsAre(Pair(0, 2)));
  processes[4] = Process(2, 1);
  EXPECT_THAT(FindRanks(processes), ElementsAre(Pair(0, 3), Pair(1, 4)));
}

TEST(RankFinder, AnOrphanedWorkerDoesNotPassForItsRank) {
  Descendants processes = {{2, Process(1, 5)}, {3, Process(2, 5)}};
  EXPECT_THAT(FindRanks(processes), ElementsAre(Pair(5, 2)));
  processes.erase(2);
  processes[3].stat.parent = 1;
  EXPECT_THAT(FindRanks(processes), IsEmpty());
}

TEST(RankFinder, AStatedRankOverridesTheVariables) {
  Descendants spawned = {{2, Process(1, 0)}, {3, Process(2, 0, 4)}, {4, Process(2, 0, 5)}};
  EXPECT_THAT(FindRanks(spawned), ElementsAre(Pair(4, 3), Pair(5, 4)));
  Descendants first_starts_the_rest = {{2, Process(1, {}, 0)}, {3, Process(2, {}, 1)}};
  EXPECT_THAT(FindRanks(first_starts_the_rest), ElementsAre(Pair(0, 2), Pair(1, 3)));
}

TEST(RankFinder, PrefersPythonAmongAScriptsChildren) {
  Descendants processes = {{2, Process(1, 0)}, {3, Process(2, 0)}, {4, Process(2, 0)}};
  processes[2].wrapper = true;
  processes[3].python = false;
  EXPECT_THAT(FindRanks(processes), ElementsAre(Pair(0, 4)));
  processes.erase(4);
  EXPECT_THAT(FindRanks(processes), IsEmpty()) << "the other does not succeed it";
}

TEST(RankFinder, AProcessBesideTheRanksNeverTakesTheOuterLaunchersNumber) {
  Descendants processes = {{2, Process(1, 1)}, {3, Process(2, 1)}, {4, Process(2, 1, 6)}};
  EXPECT_THAT(FindRanks(processes), ElementsAre(Pair(6, 4)));
  processes[2].wrapper = true;
  processes.erase(4);
  EXPECT_THAT(FindRanks(processes), IsEmpty());
}

TEST(RankFinder, AChildWithAWorldOfItsOwnIsAHelper) {
  Descendants processes = {{2, Process(1, 1, 1)}, {3, Process(2, 1, 0)}};
  processes[2].stated->world_size = 4;
  processes[3].stated->world_size = 1;
  EXPECT_THAT(FindRanks(processes), ElementsAre(Pair(1, 2)));
}

TEST(RankClaim, TheInnermostLauncherWins) {
  const auto claim =
      ClaimOf({{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "2"}, {"RANK", "9"}, {"WORLD_SIZE", "16"}});
  EXPECT_EQ(claim.value().rank, 9);
  EXPECT_EQ(claim.value().world_size, 16);
  EXPECT_FALSE(ClaimOf({{"RANK", "-1"}}));
}

TEST(RankClaim, KnowsWrappers) {
  EXPECT_TRUE(IsWrapper("/usr/bin/bash", {"bash", "run.sh"}));
  EXPECT_TRUE(IsWrapper("/v/python3.12", {"python", "/v/bin/torchrun", "train.py"}));
  EXPECT_TRUE(IsWrapper("/v/python3.12", {"python", "-X", "dev", "-m", "torch.distributed.run"}));
  EXPECT_FALSE(IsWrapper("/v/python3.12", {"python", "-u", "train.py", "--launcher", "torchrun"}));
}

}  // namespace
}  // namespace hangscope
