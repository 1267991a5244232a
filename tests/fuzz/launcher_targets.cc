#include <stdexcept>

#include "broker/client/job_directory.h"
#include "broker/client/key.h"
#include "rank_agent/launcher/rendezvous.h"
#include "schemas/base/error.h"
#include "schemas/base/rank_set.h"
#include "schemas/base/text.h"
#include "tests/fuzz/targets.h"

namespace hangscope::fuzz {
namespace {

// The launcher hands it to its helpers as text.
void RequireReadable(const Address& broker) {
  try {
    if (Address::Parse(broker.ToString()) == broker) return;
  } catch (const Error&) {
  }
  throw std::logic_error(Printable(broker.ToString()) + " does not read back");
}

// Variables as NAME=value, then "--" and the job's command, with spaces between all.
void RunLaunch(std::string_view input) {
  const auto words = Split(input, ' ');
  auto word = words.begin();
  Environment environment;
  while (word != words.end()) {
    const std::string_view variable = *word++;
    if (variable == "--") break;
    const size_t equals = variable.find('=');
    environment.emplace(variable.substr(0, equals), variable.substr(equals + 1));
  }
  const auto broker = FindRendezvous("", {word, words.end()}, environment, 77).broker;
  if (broker) RequireReadable(*broker);
}

// The first byte chooses the parser.
void RunRendezvous(std::string_view input) {
  if (input.empty()) return;
  const std::string_view text = input.substr(1);
  switch (input[0]) {
    case 'j':
      return RequireReadable(ListedJob::Parse(text).broker);
    case 'k':
      ParseKey(text, "key");
      return;
    case 'r':
      if (const RankSet ranks = RankSet::Parse(text); RankSet::Parse(ranks.ToString()) != ranks)
        throw std::logic_error(ranks.ToString() + " does not read back");
      return;
    default:
      RunLaunch(text);
  }
}

std::vector<std::string> RendezvousSeeds() {
  const std::string slurm = "lSLURM_JOB_ID=9 SLURM_JOB_NODELIST=r[2,5]n[03-04],gpu1 ";
  return {"lPET_RDZV_ID=7 -- torchrun --nn=2 -m --rdzv_endpoint [fd00::1]:1234 train",
          "l-- python -m torch.distributed.run -r 3 --master-addr n1 --master-p 7 t.py",
          "l-- accelerate launch --num_machines 2 --main_process_ip=::1 t.py",
          "lMASTER_ADDR=n1 MASTER_PORT=29500 HANGSCOPE_BROKER=localhost:1 -- srun app",
          "lRANK=1 WORLD_SIZE=2 HANGSCOPE_JOB=mine -- app",
          slurm + "SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=0 -- app",
          slurm + "OMPI_COMM_WORLD_RANK=0 PMIX_NAMESPACE=a -- app",
          "j[::1]:26500\nport-29500\ntorchrun t.py",
          "k" + std::string(64, 'a') + "\n",
          "r0-3,8,10-16777215"};
}

}  // namespace

std::vector<Target> LauncherTargets() {
  return {{"rendezvous", RunRendezvous, RendezvousSeeds}};
}

}  // namespace hangscope::fuzz
