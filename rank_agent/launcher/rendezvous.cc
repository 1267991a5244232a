#include "rank_agent/launcher/rendezvous.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "rank_agent/inspect/proc/rank_claim.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// Below the ephemeral ports, and clear of PyTorch's 29400 and 29500 and of NCCL's 28028.
constexpr int kFirstPort = 26000;
constexpr int kPortCount = 2000;
constexpr uint16_t kTorchStaticPort = 29500;
constexpr uint16_t kTorchElasticPort = 29400;
constexpr char kLoopback[] = "127.0.0.1";

std::string FirstSet(const Environment& environment,
                     std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto found = environment.find(name);
    if (found != environment.end() && !found->second.empty()) return found->second;
  }
  return "";
}

// --master-addr, --master_addr and MASTER_ADDR all become masteraddr.
std::string Normalise(std::string name) {
  std::erase_if(name, [](char letter) { return letter == '-' || letter == '_'; });
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return name;
}

// torchrun's options, which end where the training script's begin.
class TorchrunOptions {
 public:
  TorchrunOptions(const std::vector<std::string>& command, const Environment& environment) {
    auto word = std::ranges::find_if(command, IsTorchrun);
    used_ = word != command.end();
    if (!used_) return;
    for (const auto& [name, value] : environment) {
      if (name.starts_with("PET_")) values_[Normalise(name.substr(4))] = value;
    }
    while (++word != command.end() && word->starts_with('-') && *word != "--") {
      const size_t equals = word->find('=');
      const std::string name = FullName(word->substr(0, equals));
      const bool short_with_value = !word->starts_with("--") && word->size() > 2;
      if (equals != std::string::npos) {
        values_[name] = word->substr(equals + 1);
      } else if (std::ranges::count(kSwitches, name) > 0 || short_with_value ||
                 word + 1 == command.end() || word[1].starts_with('-')) {
        values_[name] = "1";
      } else {
        values_[name] = *++word;
      }
    }
  }

  bool Used() const { return used_; }
  std::string Get(std::string_view name) const { return FirstSet(values_, {name}); }
  bool SeveralNodes() const {
    const std::string nodes = Get("nnodes");
    return !nodes.empty() && nodes != "1" && nodes != "1:1";
  }

 private:
  static constexpr std::string_view kSwitches[] = {
      "standalone", "m", "module", "nopython", "runpath", "useenv", "virtuallocalrank"};

  static constexpr std::string_view kWanted[] = {"nnodes", "rdzvendpoint", "rdzvid", "masteraddr",
                                                 "masterport"};

  // torchrun takes any beginning of a long option that no other shares, and refuses the rest.
  static std::string FullName(const std::string& flag) {
    std::string name = Normalise(flag);
    if (!flag.starts_with("--")) return name;
    for (const auto names : {std::span<const std::string_view>(kWanted), {kSwitches}}) {
      for (const std::string_view full : names) {
        if (full.starts_with(name)) return std::string(full);
      }
    }
    return name;
  }

  bool used_ = false;
  Environment values_;
};

// `host` may be a bare IPv6 address, and `port` empty.
Address Combine(const std::string& host, const std::string& port, uint16_t default_port) {
  const bool bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  return Address::Parse(fmt::format("{}:{}", bare_ipv6 ? "[" + host + "]" : host,
                                    port.empty() ? std::to_string(default_port) : port));
}

// Port 0 means that the job meets on a port of its own choosing, within one node.
std::optional<Address> JobAddress(const TorchrunOptions& torchrun, const Environment& environment) {
  Address one_node{kLoopback, 0};
  if (const std::string standalone = torchrun.Get("standalone");
      !standalone.empty() && standalone != "0") {
    return one_node;
  }
  if (const std::string endpoint = torchrun.Get("rdzvendpoint"); !endpoint.empty()) {
    const bool has_port = endpoint.find(':') != std::string::npos && !endpoint.ends_with(']');
    return has_port ? Address::Parse(endpoint) : Combine(endpoint, "", kTorchElasticPort);
  }
  const std::string host = torchrun.Get("masteraddr");
  const std::string port = torchrun.Get("masterport");
  if (!host.empty() || !port.empty()) {
    return Combine(host.empty() ? kLoopback : host, port, kTorchStaticPort);
  }
  if (torchrun.Used())
    return torchrun.SeveralNodes() ? Address{kLoopback, kTorchStaticPort} : one_node;
  const std::string master = FirstSet(environment, {"MASTER_ADDR"});
  if (master.empty()) return std::nullopt;
  return Combine(master, FirstSet(environment, {"MASTER_PORT"}), kTorchStaticPort);
}

// Where `accelerate launch` has several machines meet, if its command line says so.
std::optional<Address> AccelerateAddress(const std::vector<std::string>& command) {
  const auto launcher = std::ranges::find_if(command, [](const std::string& word) {
    return BaseName(word) == "accelerate" || word == "accelerate.commands.launch";
  });
  // It has too many switches to tell where the script's own options begin, so the first one wins.
  Environment values;
  for (auto word = launcher; word != command.end(); ++word) {
    if (!word->starts_with("--")) continue;
    const size_t equals = word->find('=');
    const std::string next = word + 1 == command.end() ? "" : word[1];
    values.emplace(Normalise(word->substr(0, equals)),
                   equals == std::string::npos ? next : word->substr(equals + 1));
  }
  if (values["mainprocessip"].empty() || values["nummachines"] == "1") return std::nullopt;
  const Address address =
      Combine(values["mainprocessip"], values["mainprocessport"], kTorchStaticPort);
  return address.port == 0 ? std::nullopt : std::optional(address);
}

// FNV-1a: unlike std::hash, the same in every build.
uint32_t Hash(std::string_view text) {
  uint32_t hash = 2166136261U;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 16777619U;
  return hash;
}

// The shift keeps us off the job's own port when that lies in our range.
Address BrokerFor(const std::string& host, uint32_t seed) {
  return {host, static_cast<uint16_t>(kFirstPort + (seed + kPortCount / 2) % kPortCount)};
}

// PyTorch's store listens on every interface, so a job's nodes may each spell its host in their own
// way, as when the first says localhost. The broker that they reach then stands for the host.
Rendezvous MeetingAt(const Address& store, bool several_nodes,
                     const std::optional<Address>& chosen) {
  const Address broker = BrokerFor(store.host, store.port);
  if (!several_nodes || chosen.value_or(broker) != broker) return {broker, store.ToString()};
  return {broker, fmt::format("port-{}", store.port), !chosen};
}

// `job` is empty if nothing names it.
Rendezvous Derive(const std::vector<std::string>& command, const Environment& environment,
                  const std::optional<Address>& chosen, pid_t parent) {
  const TorchrunOptions torchrun(command, environment);
  const std::string slurm_job = FirstSet(environment, {"SLURM_JOB_ID"});
  if (const auto address = JobAddress(torchrun, environment)) {
    if (address->port == 0) return {std::nullopt, fmt::format("{}-{}", HostName(), getpid())};
    Rendezvous meeting = MeetingAt(*address, torchrun.SeveralNodes(), chosen);
    // With etcd, say, no launcher runs on that host.
    meeting.learning = Learning::kIfAlone;
    if (!torchrun.Get("rdzvid").empty()) meeting.job += "/" + torchrun.Get("rdzvid");
    if (!slurm_job.empty()) meeting.job += "/slurm-" + slurm_job;
    return meeting;
  }
  const std::string nodes = FirstSet(environment, {"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"});
  const std::string mpi_job =
      FirstSet(environment, {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID"});
  // Under mpirun, the first node's ranks are outside the step that holds the others.
  const bool under_mpirun = environment.contains("OMPI_COMM_WORLD_RANK");
  // The commands of a batch script or a shell share all its ids, and are no one job for that.
  if (!slurm_job.empty() && !nodes.empty() &&
      (under_mpirun || environment.contains("SLURM_STEP_NUM_TASKS"))) {
    const std::string part = under_mpirun ? mpi_job : FirstSet(environment, {"SLURM_STEP_ID"});
    const std::string job = "slurm-" + slurm_job + (part.empty() ? "" : "." + part);
    const std::string all_nodes = FirstSet(environment, {"SLURM_JOB_NODELIST"});
    const Address first =
        Combine(FirstSlurmNode(under_mpirun && !all_nodes.empty() ? all_nodes : nodes), "", 0);
    // Slurm's names for its nodes need not resolve.
    return {.broker = BrokerFor(first.host, Hash(job)), .job = job, .learning = Learning::kIfAlone};
  }
  if (!mpi_job.empty()) {
    return {.broker = BrokerFor(kLoopback, Hash(mpi_job)),
            .job = "mpi-" + mpi_job,
            .learning = Learning::kOnceJoined};
  }
  if (const auto address = AccelerateAddress(command)) return MeetingAt(*address, true, chosen);
  // One launcher a rank, and all they share is a name or the process that started them.
  const std::string name = FirstSet(environment, {"HANGSCOPE_JOB"});
  if (ClaimOf(environment)) {
    return {.broker = BrokerFor(kLoopback, name.empty() ? parent : Hash(name)),
            .learning = Learning::kOnceJoined};
  }
  return {.broker = name.empty() ? std::nullopt : std::optional(BrokerFor(kLoopback, Hash(name))),
          .learning = Learning::kAtOnce};
}

std::string Caveat(const Rendezvous& rendezvous, const std::vector<std::string>& command,
                   const Environment& environment) {
  constexpr std::string_view kStartElsewhere[] = {"srun",   "sbatch",  "qsub",   "bsub",
                                                  "jsrun",  "aprun",   "ssh",    "pdsh",
                                                  "docker", "nerdctl", "kubectl"};
  const std::string_view program = command.empty() ? "" : BaseName(command[0]);
  if (std::ranges::count(kStartElsewhere, program) > 0 &&
      Join(command, " ").find("hangscope ") == std::string::npos) {
    return fmt::format(
        "{} starts its command out of our sight, so nothing is watched: put hangscope inside it, "
        "as you would write `srun hangscope -- COMMAND`",
        program);
  }
  const bool first_of_a_part = FirstSet(environment, {"OMPI_COMM_WORLD_LOCAL_RANK"}) == "0" &&
                               FirstSet(environment, {"OMPI_COMM_WORLD_LOCAL_SIZE"}) !=
                                   FirstSet(environment, {"OMPI_COMM_WORLD_SIZE"});
  if (first_of_a_part && rendezvous.learning == Learning::kOnceJoined && !IsPython(program)) {
    return fmt::format(
        "this MPI job has ranks on other hosts than {}: unless they use torch.distributed, add "
        "--broker HOST:26500, naming one of its hosts",
        HostName());
  }
  return "";
}

bool HasOneHost(const Rendezvous& rendezvous, const std::vector<std::string>& command,
                const Environment& environment) {
  if (const TorchrunOptions torchrun(command, environment); torchrun.Used())
    return !torchrun.SeveralNodes();
  const std::string nodes = FirstSet(environment, {"SLURM_STEP_NUM_NODES", "SLURM_JOB_NUM_NODES"});
  if (!nodes.empty()) return nodes == "1";
  return (!rendezvous.broker || rendezvous.broker->IsLoopback()) && !rendezvous.on_every_interface;
}

}  // namespace

Rendezvous FindRendezvous(const std::string& chosen_broker, const std::vector<std::string>& command,
                          const Environment& environment, pid_t parent) {
  const std::string broker =
      chosen_broker.empty() ? FirstSet(environment, {"HANGSCOPE_BROKER"}) : chosen_broker;
  const auto chosen = broker.empty() ? std::nullopt : std::optional(Address::Parse(broker));
  Rendezvous rendezvous = Derive(command, environment, chosen, parent);
  if (chosen) {
    rendezvous.broker = chosen;
    rendezvous.learning = Learning::kNever;
  }
  rendezvous.caveat = Caveat(rendezvous, command, environment);
  rendezvous.one_host = HasOneHost(rendezvous, command, environment);
  const std::string job = FirstSet(environment, {"HANGSCOPE_JOB"});
  rendezvous.named = !job.empty();
  rendezvous.any_job = chosen && !rendezvous.named;
  if (rendezvous.named) rendezvous.job = job;
  if (rendezvous.job.empty()) rendezvous.job = "unnamed";
  return rendezvous;
}

Rendezvous LearntRendezvous(const Rendezvous& guess, const Address& store) {
  Rendezvous learnt = MeetingAt(store, true, std::nullopt);
  learnt.learning = Learning::kAtOnce;  // An elastic job moves its store when it restarts.
  learnt.named = guess.named;
  if (guess.named) learnt.job = guess.job;
  return learnt;
}

std::string FirstSlurmNode(std::string_view node_list) {
  std::string node;
  while (!node_list.empty() && node_list.front() != ',') {
    if (node_list.front() == '[') {
      node += node_list.substr(1, node_list.find_first_of("-,]") - 1);
      node_list.remove_prefix(std::min(node_list.find(']'), node_list.size() - 1));
    } else {
      node += node_list.front();
    }
    node_list.remove_prefix(1);
  }
  return node;
}

}  // namespace hangscope
