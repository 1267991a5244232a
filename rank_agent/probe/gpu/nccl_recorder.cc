#include "rank_agent/probe/gpu/nccl_recorder.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include <utility>

#include "rank_agent/ipc/rows.h"
#include "rank_agent/probe/loaded_function.h"
#include "rank_agent/probe/probe.h"

namespace hangscope::nccl {
namespace {

using probe::WallNs;

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr auto kRelease = std::memory_order_release;

// Set before NCCL is asked for any event, and never unmapped.
Ring* ring = nullptr;

Ring* MakeRing() {
  probe::Probe* probe = probe::Probe::Connected();
  if (probe == nullptr) return nullptr;
  // The descriptor stays open, for an agent that restarts. Sealed, the file cannot shrink under it.
  const int file = memfd_create("hangscope-nccl", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  void* memory = MAP_FAILED;
  if (file >= 0 && ftruncate(file, sizeof(Ring)) == 0 &&
      fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) == 0) {
    memory =
        mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
  }
  if (memory == MAP_FAILED) {
    close(file);
    return nullptr;
  }
  probe->Note(R"({"nccl_ring":)" + std::to_string(file) + "}\n");
  return static_cast<Ring*>(memory);
}

template <size_t kSize = sizeof(Word)>
std::array<char, kSize> Letters(const char* text) {
  std::array<char, kSize> letters{};
  if (text != nullptr) std::memcpy(letters.data(), text, strnlen(text, kSize));
  return letters;
}

// Only the thread that took a slot writes its counters, so they need no locked instruction.
template <typename Number>
Number Increment(std::atomic<Number>& counter) {
  const Number before = counter.load(kRelaxed);
  counter.store(before + 1, kRelease);
  return before;
}

CommunicatorSlot& SlotOf(const Member& member) {
  return ring->communicators[member.ticket % Ring::kCommunicators];
}

void NoteEarlyReports(const Member& member) {
  auto& reports = SlotOf(member).reports;
  if (reports.load(kRelaxed) == CommunicatorSlot::kExact) reports = CommunicatorSlot::kEarly;
}

// Version 4 does not tell of a capture, but a replay without reports leaves NCCL's number as it
// was.
bool RepeatsANumber(Member& member, const Word& function, uint64_t number) {
  for (auto& [known, next] : member.next_numbers) {
    if (known != function && next != 0) continue;
    known = function;
    return number < std::exchange(next, number + 1);
  }
  return false;
}

// NCCL rounds each channel's part up to 4 KiB, which can leave nothing for the last.
bool HasAnEmptyPart(const P2p& transfer) {
  if (transfer.channels < 2) return false;
  const uint64_t bytes = transfer.count * DatatypeOf(TextOf(Letters(transfer.datatype))).width;
  const uint64_t part = ((bytes + transfer.channels - 1) / transfer.channels + 4095) / 4096 * 4096;
  return (transfer.channels - 1) * part >= bytes;
}

ApiCallSlot* ApiCallOf(uint64_t ticket) {
  ApiCallSlot& slot = ring->api_calls[ticket % Ring::kApiCalls];
  return ticket != 0 && slot.first.Ticket() == ticket ? &slot : nullptr;
}

uint64_t Publish(Operation& operation, uint64_t api_ticket) {
  ApiCallSlot& api_call = ring->api_calls[api_ticket % Ring::kApiCalls];
  if (const auto first = api_call.first.Read(api_ticket)) {
    // The launch may come later, on another thread. No two operations get the same time.
    operation.entered_ns = first->entered_ns + api_call.launched.fetch_add(1, kRelaxed);
    operation.thread = first->thread;
  } else {
    operation.entered_ns = WallNs();
    operation.thread = pthread_self();
  }
  const uint64_t ticket = ring->operation_ticket.fetch_add(1, kRelaxed) + 1;
  OperationSlot& slot = ring->operations[ticket % Ring::kOperations];
  slot.counts.store({static_cast<uint32_t>(ticket), 0, 0}, kRelease);
  slot.operation.Write(ticket, operation);
  return ticket;
}

}  // namespace

bool HasReworkedReports() {
  static const bool reworked = [] {
    int version = 0;
    if (auto* get = probe::Find<int(int*)>("libnccl.so.2", "ncclGetVersion")) get(&version);
    return version >= 23100;
  }();
  return reworked;
}

std::unique_ptr<Member> Open(uint64_t id, const char* name, int size, int position,
                             bool with_kernels) {
  [[maybe_unused]] static const bool once = (ring = MakeRing()) != nullptr;
  if (ring == nullptr || position < 0 || position >= size) return nullptr;
  auto member = std::make_unique<Member>();
  member->position = position;
  member->with_kernels = with_kernels;
  member->transfers.resize(size);
  for (size_t tries = 0; tries < Ring::kCommunicators; ++tries) {
    member->ticket = ++ring->communicator_ticket;
    CommunicatorSlot& slot = SlotOf(*member);
    if (slot.state.exchange(CommunicatorSlot::kOpen) == CommunicatorSlot::kOpen) continue;
    slot.reports = with_kernels ? CommunicatorSlot::kExact : CommunicatorSlot::kNone;
    slot.misnumbered = false;
    slot.communicator.Write(member->ticket,
                            {id, size, position, Letters<sizeof(Communicator::name)>(name)});
    return member;
  }
  return nullptr;
}

void Close(const Member& member) {
  SlotOf(member).state = CommunicatorSlot::kClosed;
}

uint64_t BeginApiGroup(const GroupApi& group) {
  // What a graph captures is recorded each time that it is replayed.
  return group.graph_captured ? 0 : ring->api_ticket.fetch_add(1, kRelaxed) + 1;
}

void AddApiCall(uint64_t api_ticket, Member& member, const CollApi* collective) {
  if (api_ticket == 0) {
    if (!member.with_kernels) SlotOf(member).misnumbered = true;
    return member.captured.store(true, kRelaxed);
  }
  // After a call outside a graph, NCCL's host no longer counts the graph's replays.
  if (member.captured.load(kRelaxed)) NoteEarlyReports(member);
  if (ApiCallSlot* begun = ApiCallOf(api_ticket)) {
    Increment(begun->calls);
    return;
  }
  Operation first{.communicator = member.ticket, .entered_ns = WallNs(), .thread = pthread_self()};
  if (collective != nullptr) {
    first.count = collective->count;
    first.root_or_peer = collective->root;
    first.function = Letters(collective->function);
    first.datatype = Letters(collective->datatype);
  }
  ApiCallSlot& slot = ring->api_calls[api_ticket % Ring::kApiCalls];
  slot.blocking_since_ns.store(0, kRelaxed);
  slot.calls.store(1, kRelaxed);
  slot.launched.store(0, kRelaxed);
  slot.first.Write(api_ticket, first);
}

void BlockInApi(uint64_t api_ticket) {
  if (ApiCallSlot* slot = ApiCallOf(api_ticket)) slot->blocking_since_ns.store(WallNs(), kRelease);
}

void EndApiGroup(uint64_t api_ticket) {
  if (ApiCallSlot* slot = ApiCallOf(api_ticket)) slot->blocking_since_ns.store(0, kRelease);
}

uint64_t AddCollective(Member& member, const Coll& collective, uint64_t api_ticket) {
  // NCCL's own numbers count each function apart, which would hide a mismatch.
  Operation operation{.communicator = member.ticket,
                      .launch = member.launches,
                      .sequence = ++member.collectives,
                      .count = collective.count,
                      .root_or_peer = collective.root,
                      .channels = collective.channels,
                      .function = Letters(collective.function),
                      .datatype = Letters(collective.datatype),
                      .algorithm = Letters(collective.algorithm),
                      .protocol = Letters(collective.protocol)};
  if (!member.with_kernels && RepeatsANumber(member, operation.function, collective.sequence))
    SlotOf(member).misnumbered = true;
  // From NCCL 2.31 a symmetric one, which has no protocol, is told of; but not its kernel in a
  // graph.
  if (api_ticket == 0 && member.captured.load(kRelaxed) && operation.protocol[0] == '\0')
    SlotOf(member).reports = CommunicatorSlot::kNone;
  const uint64_t ticket = Publish(operation, api_ticket);
  SlotOf(member).last_collective.Write(ticket, operation);
  return ticket;
}

uint64_t AddTransfer(Member& member, const P2p& transfer, uint64_t api_ticket) {
  // The device counts a send to oneself and an empty part, and the host does not.
  const bool to_itself = transfer.peer == member.position;
  if (to_itself ? !HasReworkedReports() : HasAnEmptyPart(transfer)) NoteEarlyReports(member);
  if (to_itself || transfer.peer < 0 || transfer.peer >= std::ssize(member.transfers)) return 0;
  Operation operation{.communicator = member.ticket,
                      .launch = member.launches,
                      .count = transfer.count,
                      .root_or_peer = transfer.peer,
                      .channels = transfer.channels,
                      .function = Letters(transfer.function),
                      .datatype = Letters(transfer.datatype)};
  operation.sequence = ++member.transfers[transfer.peer][operation.function[0] == 'S' ? 1 : 0];
  return Publish(operation, api_ticket);
}

void BeginChannel(uint64_t ticket, uint64_t gpu_ns) {
  OperationSlot& slot = ring->operations[ticket % Ring::kOperations];
  ChannelCounts before = slot.counts.load(kRelaxed);
  if (before.ticket != static_cast<uint32_t>(ticket)) return;
  if (before.begun == 0) slot.begun_ns.store(WallNs(), kRelaxed);
  if (before.begun == 0 || gpu_ns < slot.first_gpu_ns.load(kRelaxed))
    slot.first_gpu_ns.store(gpu_ns, kRelaxed);
  ChannelCounts after = before;
  ++after.begun;
  slot.counts.compare_exchange_strong(before, after, kRelease, kRelaxed);
}

void EndChannel(uint64_t ticket, uint64_t gpu_ns) {
  OperationSlot& slot = ring->operations[ticket % Ring::kOperations];
  ChannelCounts before = slot.counts.load(kRelaxed);
  if (before.ticket != static_cast<uint32_t>(ticket)) return;
  if (before.ended == 0 || gpu_ns > slot.last_gpu_ns.load(kRelaxed))
    slot.last_gpu_ns.store(gpu_ns, kRelaxed);
  ChannelCounts after = before;
  if (++after.ended == after.begun) {
    slot.ended_ns.store(WallNs(), kRelaxed);
    ring->kernels_ended.fetch_add(1, kRelaxed);
  }
  slot.counts.compare_exchange_strong(before, after, kRelease, kRelaxed);
}

}  // namespace hangscope::nccl
