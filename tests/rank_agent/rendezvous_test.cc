#include "rank_agent/launcher/rendezvous.h"

#include "schemas/base/text.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

Rendezvous Find(std::string_view command, const Environment& environment = {},
                const std::string& broker = "") {
  const auto words = Split(command, ' ');
  return FindRendezvous(broker, {words.begin(), words.end()}, environment, 77);
}

std::string BrokerOf(std::string_view command, const Environment& environment = {}) {
  const auto broker = Find(command, environment).broker;
  return broker ? broker->ToString() : "its own";
}

TEST(Rendezvous, FollowsTorchrunsFlagsInEverySpelling) {
  EXPECT_EQ(BrokerOf("torchrun --nnodes 2 --master-addr n1 t.py"), "n1:26500");
  EXPECT_EQ(BrokerOf("/v/bin/torchrun --master_addr=n1 --master_port=29501 t.py"), "n1:26501");
  EXPECT_EQ(BrokerOf("python -m torch.distributed.run --rdzv-endpoint n2 t.py"), "n2:26400");
  EXPECT_EQ(BrokerOf("torchrun --rdzv_endpoint [fd00::1]:1234 t.py"), "[fd00::1]:26234");
  EXPECT_EQ(BrokerOf("torchrun t.py", {{"PET_RDZV_ENDPOINT", "n3:5"}}), "n3:27005");
}

TEST(Rendezvous, FollowsTorchrunsAbbreviations) {
  EXPECT_TRUE(Find("torchrun --nnode 2 --master-addr 10.0.0.1 t.py").on_every_interface);
  EXPECT_EQ(BrokerOf("torchrun --nn=2 --nproc 8 --master_a n1 --master-p 7 t.py"), "n1:27007");
  EXPECT_EQ(BrokerOf("torchrun -r 3 --rdzv-end n2 t.py"), "n2:26400");
  EXPECT_EQ(BrokerOf("torchrun --stand --master-addr n1 t.py"), "its own");
  for (const std::string flag : {"--no-py", "--mod", "-t3", "--"})
    EXPECT_EQ(BrokerOf("torchrun " + flag + " app --master-addr elsewhere"), "its own") << flag;
}

TEST(Rendezvous, KnowsAJobThatHasOneHost) {
  EXPECT_TRUE(Find("python t.py").one_host);
  EXPECT_TRUE(Find("torchrun --master-addr n1 t.py").one_host);
  EXPECT_TRUE(Find("app", {{"MASTER_ADDR", "n1"}, {"SLURM_JOB_NUM_NODES", "1"}}).one_host);
  EXPECT_FALSE(Find("app", {{"MASTER_ADDR", "n1"}}).one_host);
  EXPECT_FALSE(Find("torchrun --nnodes 2 --master-addr localhost t.py").one_host);
}

TEST(Rendezvous, LeavesTheScriptsOwnFlagsAlone) {
  EXPECT_EQ(BrokerOf("torchrun --no-python ./app --master-addr elsewhere"), "its own");
  EXPECT_EQ(BrokerOf("torchrun -m train --master-addr elsewhere"), "its own");
}

TEST(Rendezvous, KeepsAOneNodeJobToItself) {
  const Environment stale = {{"MASTER_ADDR", "n1"}, {"SLURM_JOB_ID", "4"}};
  EXPECT_EQ(BrokerOf("torchrun --standalone --nproc-per-node 4 t.py", stale), "its own");
  EXPECT_EQ(BrokerOf("torchrun --rdzv-endpoint localhost:0 t.py"), "its own");
  EXPECT_EQ(BrokerOf("python t.py"), "its own");
}

TEST(Rendezvous, NeverTakesTheJobsOwnPort) {
  for (int port = 25990; port < 28010; ++port) {
    const Environment environment = {{"MASTER_ADDR", "n1"}, {"MASTER_PORT", std::to_string(port)}};
    ASSERT_NE(Find("app", environment).broker.value().port, port);
  }
}

TEST(Rendezvous, GivesAllLaunchersOfAJobOneAnswer) {
  for (Environment environment :
       {Environment{
            {"SLURM_JOB_ID", "9"}, {"SLURM_JOB_NODELIST", "n[3-4]"}, {"SLURM_STEP_NUM_TASKS", "2"}},
        Environment{{"PMIX_NAMESPACE", "abc"}}, Environment{}}) {
    environment["PMI_RANK"] = "0";
    const Rendezvous first = Find("./app", environment);
    environment["PMI_RANK"] = "1";
    const Rendezvous second = Find("./app", environment);
    EXPECT_EQ(first.broker.value(), second.broker.value());
    EXPECT_EQ(first.job, second.job);
  }
}

TEST(Rendezvous, TellsJobsApartAtOneChosenBroker) {
  const Rendezvous first =
      Find("torchrun --master-addr n1 t.py", {{"HANGSCOPE_BROKER", "a:1"}}, "b:2");
  EXPECT_EQ(first.broker.value().ToString(), "b:2");
  EXPECT_NE(first.job, Find("torchrun --master-addr n2 t.py", {}, "b:2").job);
  EXPECT_EQ(Find("app", {{"HANGSCOPE_JOB", "mine"}}).job, "mine");
}

TEST(Rendezvous, LetsEachNodeSpellTheFirstInItsOwnWay) {
  const Rendezvous first = Find("torchrun --nnodes 2 --master-addr localhost t.py");
  const std::string second = "torchrun --nnodes 2 --master-addr n1 t.py";
  EXPECT_TRUE(first.on_every_interface);
  EXPECT_EQ(first.job, Find(second).job);
  EXPECT_EQ(first.job, Find(second, {}, "n1:26500").job);
  EXPECT_NE(first.job, Find("torchrun --nnodes 2 --master-addr n1 --master-port 31500 t.py").job);
  // A broker that is elsewhere says nothing about the job's host.
  EXPECT_NE(Find(second, {}, "b:2").job,
            Find("torchrun --nnodes 2 --master-addr n2 t.py", {}, "b:2").job);
}

TEST(Rendezvous, OpensNoOtherInterfaceForOneNodeOrAChosenBroker) {
  EXPECT_FALSE(Find("torchrun --master-addr 127.0.0.1 t.py").on_every_interface);
  EXPECT_FALSE(Find("torchrun --nnodes 2 t.py", {}, "127.0.0.1:26500").on_every_interface);
}

TEST(Rendezvous, FollowsAcceleratesFlags) {
  EXPECT_EQ(BrokerOf("accelerate launch --multi_gpu --main_process_ip n1 t.py"), "n1:26500");
  EXPECT_EQ(BrokerOf("accelerate launch --main-process-ip=n1 --main-process-port=7 t.py"),
            "n1:27007");
  EXPECT_EQ(BrokerOf("accelerate launch --num_machines 1 --main_process_ip n1 t.py"), "its own");
  EXPECT_EQ(BrokerOf("accelerate launch t.py --main_process_ip"), "its own");
  EXPECT_EQ(BrokerOf("python t.py --main_process_ip n1"), "its own");
}

TEST(Rendezvous, SaysWhenRanksWillBeOutOfSight) {
  EXPECT_THAT(Find("srun -n 4 ./app").caveat, testing::HasSubstr("srun hangscope --"));
  EXPECT_THAT(Find("/usr/bin/docker run image").caveat, testing::HasSubstr("docker starts"));
  EXPECT_EQ(Find("srun hangscope -- ./app").caveat, "");
  Environment mpi = {{"PMIX_NAMESPACE", "7"},
                     {"OMPI_COMM_WORLD_SIZE", "4"},
                     {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
                     {"OMPI_COMM_WORLD_LOCAL_RANK", "0"}};
  EXPECT_THAT(Find("./app", mpi).caveat, testing::HasSubstr("--broker"));
  EXPECT_EQ(Find("./app", mpi, "n1:26500").caveat, "");
  mpi["OMPI_COMM_WORLD_LOCAL_SIZE"] = "4";
  EXPECT_EQ(Find("./app", mpi).caveat, "");
}

TEST(Rendezvous, KeepsTheRunsOfOneAllocationApart) {
  Environment batch = {{"SLURM_JOB_ID", "9"}, {"SLURM_JOB_NODELIST", "n3"}, {"SLURM_PROCID", "0"}};
  EXPECT_EQ(BrokerOf("python sweep.py", batch), "its own");
  batch["OMPI_COMM_WORLD_RANK"] = "0";
  batch["PMIX_NAMESPACE"] = "first";
  const std::string first = Find("./app", batch).job;
  batch["PMIX_NAMESPACE"] = "second";
  EXPECT_NE(Find("./app", batch).job, first);
}

TEST(Rendezvous, JoinsLaunchersThatWereGivenOneName) {
  const Environment named = {{"HANGSCOPE_JOB", "mine"}};
  EXPECT_EQ(Find("python learner.py", named).broker.value(), Find("./actor", named).broker.value());
}

TEST(Rendezvous, ALearntAddressIsTheOneThatTheFlagsWouldHaveGiven) {
  const Rendezvous guess = Find("bash run.sh");
  EXPECT_EQ(guess.learning, Learning::kAtOnce);
  const Rendezvous learnt = LearntRendezvous(guess, {"n1", 29500});
  const Rendezvous by_flags = Find("torchrun --nnodes 2 --master-addr n1 t.py");
  EXPECT_EQ(learnt.broker, by_flags.broker);
  EXPECT_EQ(learnt.job, by_flags.job);
  EXPECT_EQ(Find("bash run.sh", {}, "n2:1").learning, Learning::kNever);
}

TEST(Rendezvous, FindsSlurmsFirstNode) {
  EXPECT_EQ(FirstSlurmNode("node[07-09,12],gpu1"), "node07");
  EXPECT_EQ(FirstSlurmNode("a,b[1-2]"), "a");
  EXPECT_EQ(FirstSlurmNode("r[2,5]n[03-04]-ib"), "r2n03-ib");
  EXPECT_EQ(BrokerOf("./app", {{"SLURM_JOB_ID", "9"},
                               {"SLURM_STEP_NODELIST", "n[3-4]"},
                               {"SLURM_STEP_NUM_TASKS", "2"}})
                .substr(0, 3),
            "n3:");
}

// An agent could not read that address back, and would be restarted for ever.
TEST(Rendezvous, RefusesASlurmNodeThatIsNoHost) {
  const Environment step = {
      {"SLURM_JOB_ID", "9"}, {"SLURM_STEP_NODELIST", ",n3"}, {"SLURM_STEP_NUM_TASKS", "2"}};
  EXPECT_THAT(ErrorOf([&] { Find("./app", step); }), HasSubstr("is not an address"));
}

}  // namespace
}  // namespace hangscope
