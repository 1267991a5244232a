#include "rank_agent/agent/collectives/rank_collectives.h"

#include "rank_agent/agent/collectives/live_dump.h"
#include "rank_agent/agent/collectives/noted_transfers.h"
#include "rank_agent/agent/collectives/setup_wait.h"
#include "rank_agent/agent/rank_handlers.h"
#include "rank_agent/inspect/native/waiting_frames.h"
#include "rank_agent/inspect/process_stacks.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/dumps/json_dump.h"

namespace hangscope {
namespace {

// For a recorder that we cannot read ourselves: that of a later release, of a library without
// symbols, or of a rank whose memory is closed to us. This gives no call sites.
bool AddPyTorchsOwnDump(const LocalRank& rank, const ProbeNotes& notes, const std::string& backend,
                        Instant deadline, RankCollectives& collectives) {
  const bool named = notes.recorders.at(backend) != 0;
  const auto json =
      CallHandler(rank, backend == "nccl" ? "dump_nccl_trace_json" : "fr_trace_json",
                  named ? ProbeLink::Arguments{{"backend", backend}} : ProbeLink::Arguments(),
                  deadline, kMaxPartBytes);
  if (!json) return false;
  JsonReader reader;
  PlainData data;
  AddRecorderDump(data, reader.Read(*json, data), notes.groups, collectives);
  return true;
}

// A driver may keep other threads' queries waiting while a launch waits for room in its queue.
bool EndsGoUnseen(const LocalRank& rank, const RankCollectives& collectives) try {
  const auto on_device = [&](const CollectiveRecord& record) {
    return !record.Finished() && collectives.groups[record.group].backend.starts_with("nccl");
  };
  return rank.info.idle && std::ranges::any_of(collectives.records, on_device) &&
         ProcessStacks(rank.info.pid).EventQueryIsBlocked();
} catch (const Error&) {
  return false;
}

// Under blocking waits nothing notes an end, but a rank that sits in one has not finished its last
// call, which for a batch is all that share its number.
void ReopenAwaitedCall(const LocalRank& rank, RankCollectives& collectives) try {
  if (!rank.info.idle || collectives.records.empty()) return;
  const CollectiveRecord last =
      std::ranges::max(collectives.records, {}, &CollectiveRecord::entered_ns);
  if (!collectives.groups[last.group].unconfirmed) return;
  ProcessStacks process(rank.info.pid);
  if (!InFunction(process.WaitingFrames({rank.info.pid}), "c10d::ProcessGroupNCCL::WorkNCCL::wait"))
    return;
  for (CollectiveRecord& record : collectives.records) {
    if (record.group == last.group && record.sequence == last.sequence &&
        collectives.calls[record.call].p2p == collectives.calls[last.call].p2p)
      record.progress = Progress::kEntered;
  }
} catch (const Error&) {
  // Its ends stay unconfirmed.
}

void AddPyTorchRecords(const LocalRank& rank, const ProbeNotes& notes, bool call_sites,
                       Instant deadline, RankCollectives& collectives) {
  if (!notes.recording) {
    throw Error(
        "its flight recorder is off: run the job without TORCH_FR_BUFFER_SIZE=0, and call any "
        "hangscope.start() before init_process_group");
  }
  // The thread that retires its entries stands still too, so finished ones would look pending.
  ThrowIfStopped(rank.info.pid);
  std::optional<ProcessView> process;
  std::optional<PythonReader> python;
  if (call_sites) python.emplace(process.emplace(rank.info.pid));
  bool recorded = false;
  std::string problem = "its PyTorch has no flight recorder for its backend";
  for (const auto& [backend, search] : rank.Probe().Recorders()) {
    if (!notes.recorders.contains(backend)) continue;
    if (search.wait_until(deadline) != std::future_status::ready)
      throw Error("the symbols of its PyTorch were not read in time");
    const TorchRecorder* recorder = nullptr;
    try {
      recorder = search.get().get();
      const auto read_notes = [&] { return rank.Probe().Notes(); };
      AddLiveDump(*recorder, read_notes, python ? &*python : nullptr, deadline, collectives);
      recorded = true;
    } catch (const Error& error) {
      if (recorder != nullptr && dynamic_cast<const UnknownRecorder*>(&error) == nullptr) throw;
      problem = error.what();
      recorded |= AddPyTorchsOwnDump(rank, notes, backend, deadline, collectives);
    }
  }
  if (!recorded) throw Error("{}", problem);
  collectives.ends_unseen = EndsGoUnseen(rank, collectives);
  ReopenAwaitedCall(rank, collectives);
  if (notes.recorders.contains("gloo"))
    AddTransfers(rank.Probe().Logs().transfers, notes, collectives);
}

}  // namespace

RankCollectives ReadCollectives(const LocalRank& rank, bool call_sites, Instant deadline) {
  const ProbeNotes notes = rank.probe ? rank.probe->Notes() : ProbeNotes();
  if (!notes.nccl_problem.empty() && !notes.claim) throw Error("{}", notes.nccl_problem);
  if (!rank.info.joined) {
    throw Error(
        "it has not joined a PyTorch process group, or its PYTHONPATH has lost our hooks; other "
        "NCCL programs need `hangscope --nccl`");
  }
  // What it records in a world of its own says nothing of the one that waits for it.
  if (notes.claim && notes.claim->size == 1 && rank.InForce().size > 1)
    return {.rank = rank.number, .taken_ns = WallNs()};
  // Read first, so that PyTorch's records cover all that it has.
  RankCollectives plugins = notes.nccl ? notes.nccl->Read() : RankCollectives();
  RankCollectives collectives{rank.number};
  if (!notes.nccl || (notes.claim && notes.recording && rank.info.state == ProcessState::kAlive)) {
    AddPyTorchRecords(rank, notes, call_sites, deadline, collectives);
    ShiftPeers(collectives, rank.Offset());
  } else {
    // Its other waits, in PyTorch or in MPI, are not seen.
    collectives.wrapped = notes.claim.has_value();
    collectives.unrecorded_transfers = true;
  }
  if (notes.nccl) notes.nccl->Twins().Merge(std::move(plugins), collectives);
  std::ranges::stable_sort(collectives.records, {}, &CollectiveRecord::entered_ns);
  // A rank that moves is not worth a look at its stack.
  collectives.setup = rank.info.idle ? SetupOf(rank, notes) : notes.setup;
  collectives.setup.needs = collectives.setup.needs.Shifted(rank.Offset());
  collectives.raising = notes.raising;
  collectives.taken_ns = WallNs();
  collectives.usual_pause_ns = UsualPause(collectives);
  return collectives;
}

}  // namespace hangscope
