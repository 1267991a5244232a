// `nccl_program FAULT VERSION`: one of four ranks without Python. Rank 2 has the fault, in step 5.
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "tests/rig/nccl/scripted.h"

namespace {

void LoadBatch(bool blocks, bool works, std::chrono::milliseconds time) {
  if (blocks) pause();
  for (volatile bool again = works; again;) {
  }
  std::this_thread::sleep_for(time);
}

}  // namespace

int main(int, char** argv) {
  const int rank = std::stoi(getenv("RANK"));
  const std::string fault = argv[1];
  // Four ranks that spin would leave the test no core.
  setenv("STANDIN_YIELD", "1", 0);
  rig::ScriptedNccl nccl(rank, std::stoi(argv[2]));
  if (getenv("ABORTS_ONCE") == nullptr) nccl.Destroy(nccl.Join(3, nullptr, {0, 1, 2, 3}));
  auto& world = nccl.Join(0, nullptr, {0, 1, 2, 3});
  // Positions that are not in the order of the ranks.
  auto& pair = nccl.Join(1 + rank / 2, "tp", {rank | 1, rank & ~1});
  const int partner = 1 - pair.position;
  // Of two channels, 4 KiB or less leaves the second with nothing to carry.
  const size_t count = getenv("EMPTY_PART") != nullptr ? 1024 : 1025;
  for (int step = 0;; ++step) {
    const auto now = [&](const char* name) { return step == 5 && fault == name; };
    const auto here = [&](const char* name) { return rank == 2 && now(name); };
    if (step == 5) dprintf(STDOUT_FILENO, "STEP 5\n");
    if (now("all_pause")) pause();
    if (here("dies")) _exit(9);
    nccl.gpu_is_occupied = here("endless_kernel");
    nccl.cannot_connect = now("connect") && rank == 3;
    LoadBatch(here("absent") || here("connect"), here("busy"),
              std::chrono::milliseconds(fault == "straggler" && rank == 2 ? 60 : 10));
    if (getenv("SENDS_TO_ITSELF") != nullptr && step == 1 && rank != 3) {
      nccl.Launch(world, {{"Send", 8, rank}});
      if (rank != 2) nccl.Launch(pair, {{"Send", 8, pair.position}});
    }
    if (getenv("REPLAYS_A_GRAPH") != nullptr) {
      if (step == 0) nccl.Capture(world, {"AllReduce", 64});
      nccl.Replay(world, {"AllReduce", 64}, rank != 2);
    }
    if (now("stall") || now("abort")) {
      nccl.gpu_is_occupied = rank == 0;
      nccl.Launch(world, {{"AllReduce"}});
      if (now("abort") && rank != 3) nccl.Destroy(world);
      dprintf(STDOUT_FILENO, "STALLED\n");
      nccl.Synchronize();
    }
    if (getenv("ABORTS_ONCE") != nullptr && step == 1) {
      auto& abandoned = nccl.Join(3, nullptr, {0, 1, 2, 3});
      if (rank != 3) nccl.Launch(abandoned, {{"AllReduce"}});
      nccl.Abort(abandoned);
    }
    nccl.Launch(pair, {{"AllGather"}});
    LoadBatch(here("no_send"), false, {});
    if (here("order")) nccl.Launch(world, {{"AllReduce"}});
    nccl.Launch(pair, {{"Send", count, partner}, {"Recv", count, partner}});
    if (!here("order")) nccl.Launch(world, {{"AllReduce", here("size") ? 7UL : 1UL << 20}});
    nccl.Launch(world, {{"Broadcast", 16, here("root") ? 1 : 0}});
    // More than the ring holds, on one rank.
    for (int round = 0; now("flood") && rank >= 2 && round < 100; ++round)
      nccl.Launch(pair, std::vector(100, rig::Call{rank == 2 ? "Send" : "Recv", count, partner}));
    nccl.Synchronize();
    if (now("flood")) dprintf(STDOUT_FILENO, "FLOODED\n");
    LoadBatch(now("flood"), false, {});
  }
}
