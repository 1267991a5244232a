#include "rank_agent/inspect/proc/rank_finder.h"

#include "tests/matchers.h"

namespace hangscope {
namespace {

using testing::Pair;

Descendant Process(pid_t parent, std::optional<Rank> inherited, std::optional<Rank> stated = {}) {
  Descendant process{.stat = {.parent = parent}, .python = true};
  if (inherited) process.inherited = RankClaim{*inherited};
  if (stated) process.stated = Membership{.rank = *stated, .stated = true};
  return process;
}

std::multimap<Rank, pid_t> Claims(Descendants& processes) {
  std::multimap<Rank, pid_t> claims;
  for (const pid_t pid : FindRanks(processes))
    claims.emplace(MembershipOf(processes.at(pid)).rank, pid);
  return claims;
}

// Pids from 2 on, under pid 1. -1 stands for one that has stated nothing.
Descendants Spawned(const std::vector<Rank>& stated, Rank size) {
  Descendants processes;
  for (pid_t pid = 2; const Rank rank : stated) {
    Descendant& process = processes[pid++] = Process(1, {});
    process.spawned = true;
    process.by_torch_spawn = true;
    if (rank >= 0) process.stated = {rank, size, "29500", "node-a", true};
  }
  return processes;
}

TEST(RankFinder, AnUnknownLauncherShowsByTheRanksItStarts) {
  Descendants processes = {{2, Process(1, 0)}, {3, Process(2, 0)}, {4, Process(2, 1)}};
  EXPECT_THAT(Claims(processes), ElementsAre(Pair(0, 3), Pair(1, 4)));
}

TEST(RankFinder, ALaunchersFirstChildIsNoHelperOnceItHasSiblings) {
  Descendants processes = {{2, Process(1, 0)}, {3, Process(2, 0)}};
  EXPECT_THAT(Claims(processes), ElementsAre(Pair(0, 2)));
  processes[4] = Process(2, 1);
  EXPECT_THAT(Claims(processes), ElementsAre(Pair(0, 3), Pair(1, 4)));
}

TEST(RankFinder, AnOrphanedWorkerDoesNotPassForItsRank) {
  Descendants processes = {{2, Process(1, 5)}, {3, Process(2, 5)}};
  EXPECT_THAT(Claims(processes), ElementsAre(Pair(5, 2)));
  processes.erase(2);
  processes[3].stat.parent = 1;
  EXPECT_THAT(Claims(processes), IsEmpty());
}

TEST(RankFinder, AStatedRankOverridesTheVariables) {
  Descendants spawned = {{2, Process(1, 0)}, {3, Process(2, 0, 4)}, {4, Process(2, 0, 5)}};
  EXPECT_THAT(Claims(spawned), ElementsAre(Pair(4, 3), Pair(5, 4)));
  Descendants first_starts_the_rest = {{2, Process(1, {}, 0)}, {3, Process(2, {}, 1)}};
  EXPECT_THAT(Claims(first_starts_the_rest), ElementsAre(Pair(0, 2), Pair(1, 3)));
}

TEST(RankFinder, PrefersPythonAmongAScriptsChildren) {
  Descendants processes = {{2, Process(1, 0)}, {3, Process(2, 0)}, {4, Process(2, 0)}};
  processes[2].wrapper = true;
  processes[3].python = false;
  EXPECT_THAT(Claims(processes), ElementsAre(Pair(0, 4)));
  processes.erase(4);
  EXPECT_THAT(Claims(processes), IsEmpty()) << "the other does not succeed it";
}

TEST(RankFinder, AProcessBesideTheRanksNeverTakesTheOuterLaunchersNumber) {
  Descendants processes = {{2, Process(1, 1)}, {3, Process(2, 1)}, {4, Process(2, 1, 6)}};
  EXPECT_THAT(Claims(processes), ElementsAre(Pair(6, 4)));
  processes[2].wrapper = true;
  processes.erase(4);
  EXPECT_THAT(Claims(processes), IsEmpty());
}

TEST(RankFinder, AChildWithAWorldOfItsOwnIsARankThereAndStillAHelper) {
  Descendants processes = {{2, Process(1, 1, 1)}, {3, Process(2, 1, 0)}, {4, Process(3, 1)}};
  processes[2].stated->size = 4;
  processes[3].stated->size = 1;
  EXPECT_THAT(Claims(processes), ElementsAre(Pair(0, 3), Pair(1, 2)));
  EXPECT_EQ(processes[3].helper_of, 2);
  EXPECT_EQ(processes[4].helper_of, 2);
}

TEST(RankFinder, SpawnedSiblingsGiveAwayTheRankOfOneThatHasNotStatedIt) {
  Descendants second_node = Spawned({4, -1, 6, -1}, 8);
  EXPECT_THAT(Claims(second_node), ElementsAre(Pair(4, 2), Pair(5, 3), Pair(6, 4), Pair(7, 5)));
  EXPECT_FALSE(MembershipOf(second_node[3]).stated);
}

TEST(RankFinder, PresumesNothingOfSiblingsThatDoNotFit) {
  Descendants with_a_manager = Spawned({-1, 0, 1}, 3);
  EXPECT_THAT(Claims(with_a_manager), ElementsAre(Pair(0, 3), Pair(1, 4)));
  Descendants with_a_logger = Spawned({0, 1, -1}, 2);
  EXPECT_THAT(Claims(with_a_logger), ElementsAre(Pair(0, 2), Pair(1, 3)));
  Descendants shuffled = Spawned({0, 2, -1}, 3);
  EXPECT_THAT(Claims(shuffled), ElementsAre(Pair(0, 2), Pair(2, 3)));
}

TEST(RankClaim, ABatchScriptsCommandsAreNoRanks) {
  EXPECT_FALSE(ClaimOf({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}));
  EXPECT_EQ(ClaimOf({{"SLURM_PROCID", "3"}, {"SLURM_STEP_NUM_TASKS", "4"}}).value().world_size, 4);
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
