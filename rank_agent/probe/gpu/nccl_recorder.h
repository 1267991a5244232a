// Writes NCCL's events into the ring. Apart from opening and closing a communicator, nothing here
// locks, allocates or enters the kernel. NCCL's callers, launchers and proxies are all threads of
// their own, but only one at a time launches on a communicator.
#pragma once

#include <memory>
#include <vector>

#include "rank_agent/ipc/nccl_ring.h"
#include "rank_agent/probe/gpu/nccl_abi.h"

namespace hangscope::nccl {

// One member of one communicator, in this process.
struct Member {
  uint64_t ticket = 0;
  int32_t position = 0;
  std::atomic<bool> captured = false;  // in a CUDA graph, ever
  bool with_kernels = false;
  // NCCL's own next number for each function that has been called.
  std::array<std::pair<Word, uint64_t>, 8> next_numbers{};
  uint64_t launches = 0;
  int64_t collectives = 0;
  std::vector<std::array<int64_t, 2>> transfers;  // received from and sent to each peer
};

// From NCCL 2.31 reports on kernels need no /dev/shm, and a send to oneself does not spoil them.
bool HasReworkedReports();

// Null if the job has no agent, or there is no room. May throw std::bad_alloc.
std::unique_ptr<Member> Open(uint64_t id, const char* name, int size, int position,
                             bool with_kernels);
void Close(const Member& member);

// These return a ticket, or 0 for what is not recorded. They accept tickets that have expired.
uint64_t BeginApiGroup(const GroupApi& group);
void AddApiCall(uint64_t api_ticket, Member& member, const CollApi* collective);
void BlockInApi(uint64_t api_ticket);
void EndApiGroup(uint64_t api_ticket);

uint64_t AddCollective(Member& member, const Coll& collective, uint64_t api_ticket);
uint64_t AddTransfer(Member& member, const P2p& transfer, uint64_t api_ticket);
void BeginChannel(uint64_t ticket, uint64_t gpu_ns);
void EndChannel(uint64_t ticket, uint64_t gpu_ns);

}  // namespace hangscope::nccl
