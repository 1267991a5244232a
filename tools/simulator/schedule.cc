#include "tools/simulator/schedule.h"

#include <numeric>

namespace hangscope::simulator {
namespace {

constexpr int kLayers = 3;

Frame InTorch(const std::string& function, const std::string& file, int line) {
  return InLibrary(function, "site-packages/torch/" + file, line);
}

// Adds a call with the stack that makes it.
uint32_t AddCall(Schedule& schedule, const std::string& operation, const TensorShape& tensor,
                 Stack callers) {
  schedule.calls.push_back(
      {operation, {tensor}, {tensor}, operation == "send" || operation == "recv"});
  callers.insert(callers.begin(), {InTorch(operation, "distributed/distributed_c10d.py", 2935),
                                   InTorch("wrapper", "distributed/c10d_logger.py", 83)});
  schedule.sites.push_back(TrainingStack(std::move(callers)));
  return schedule.calls.size() - 1;
}

// The groups whose members lie `stride` apart, by rank.
std::vector<uint32_t> AddGroups(Schedule& schedule, const std::string& description, Rank stride,
                                Rank size) {
  std::vector<uint32_t> group_of(schedule.step.size());
  for (Rank first = 0; first < schedule.WorldSize(); ++first) {
    if (first / stride % size != 0) continue;
    ProcessGroup group{std::to_string(schedule.groups.size()), "nccl", description};
    for (Rank member = first; member < first + size * stride; member += stride) {
      group.members.Add(member);
      group_of[member] = schedule.groups.size();
    }
    group.members = group.members.Shared();
    schedule.groups.push_back(std::move(group));
  }
  return group_of;
}

}  // namespace

Stack TrainingStack(Stack innermost) {
  innermost.insert(
      innermost.end(),
      {InTrainer("train_step", "train.py", 212), InTrainer("train", "train.py", 287),
       InTrainer("main", "train.py", 341),
       InTorch("wrapper", "distributed/elastic/multiprocessing/errors/__init__.py", 357),
       InTrainer("<module>", "train.py", 346)});
  return innermost;
}

Schedule MeshSchedule(Rank ranks) {
  const Rank tensor = std::gcd(ranks, ranks >= 32 ? 8 : 2);
  const Rank stages = std::gcd(ranks / tensor, ranks >= 64 ? 4 : ranks >= 8 ? 2 : 1);
  const Rank stage_size = ranks / stages;
  Schedule schedule;
  schedule.step.resize(ranks);
  const auto world = AddGroups(schedule, "default_pg", 1, ranks);
  const auto tp = AddGroups(schedule, "tp", 1, tensor);
  const auto dp = AddGroups(schedule, "dp", tensor, stage_size / tensor);
  const auto pp = AddGroups(schedule, "pp", stage_size, stages);

  const TensorShape activations{"BFloat16", {4096, 1, 8192}};
  const Frame module_call = InTorch("_call_impl", "nn/modules/module.py", 1787);
  const auto pipeline = [&](const std::string& operation, const std::string& function, int line) {
    return AddCall(schedule, operation, activations, {InTrainer(function, "pipeline.py", line)});
  };
  const uint32_t recv_forward = pipeline("recv", "recv_forward", 48);
  const uint32_t send_forward = pipeline("send", "send_forward", 61);
  const uint32_t recv_backward = pipeline("recv", "recv_backward", 74);
  const uint32_t send_backward = pipeline("send", "send_backward", 87);
  const uint32_t forward = AddCall(schedule, "all_reduce", activations,
                                   {InTrainer("forward", "layers.py", 133), module_call,
                                    InTrainer("forward", "model.py", 90), module_call});
  const uint32_t backward = AddCall(
      schedule, "all_reduce", activations,
      {InTrainer("backward", "layers.py", 158), InTorch("apply", "autograd/function.py", 317)});
  const uint32_t gradients = AddCall(schedule, "all_reduce", {"Float", {25'000'000}},
                                     {InTrainer("sync_gradients", "optimizer.py", 55)});
  const uint32_t loss =
      AddCall(schedule, "all_reduce", {"Float", {1}}, {InTrainer("log_loss", "metrics.py", 19)});

  for (Rank rank = 0; rank < ranks; ++rank) {
    const auto add = [&](uint32_t group, uint32_t call, Rank peer = kNoPeer) {
      if (schedule.groups[group].members.size() > 1 || call == loss)
        schedule.step[rank].push_back({group, call, call, peer});
    };
    const Rank previous = rank - stage_size;
    const Rank next = rank + stage_size;
    if (previous >= 0) add(pp[rank], recv_forward, previous);
    for (int layer = 0; layer < kLayers; ++layer) add(tp[rank], forward);
    if (next < ranks) add(pp[rank], send_forward, next);
    if (next < ranks) add(pp[rank], recv_backward, next);
    for (int layer = 0; layer < kLayers; ++layer) add(tp[rank], backward);
    if (previous >= 0) add(pp[rank], send_backward, previous);
    add(dp[rank], gradients);
    add(world[rank], loss);
  }
  return schedule;
}

}  // namespace hangscope::simulator
