#include <set>

#include "rank_agent/agent/profile/profile_window.h"
#include "rank_agent/inspect/native/symbol_index.h"
#include "rank_agent/ipc/gpu_rows.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using probe::GpuRow;
using probe::GpuTotals;

// Work that never ended has no times. The first on each stream is taken to be running, since its
// launch or the end of what came before it; the rest are only queued.
void PlaceUnfinished(std::vector<GpuRow>& rows) {
  std::map<uint64_t, int64_t> launched_ns;
  std::map<std::pair<uint32_t, uint32_t>, int64_t> free_ns;
  for (const GpuRow& row : rows) {
    int64_t& time = row.kind == GpuRow::kCall ? launched_ns[row.correlation]
                                              : free_ns[{row.device, row.stream}];
    time = std::max(time, row.end_ns);
  }
  std::ranges::stable_sort(rows, {}, &GpuRow::correlation);
  std::set<std::pair<uint32_t, uint32_t>> occupied;
  for (GpuRow& row : rows) {
    if (row.end_ns != 0) continue;
    row.end_ns = INT64_MAX;
    if (row.kind == GpuRow::kCall || !occupied.emplace(row.device, row.stream).second) continue;
    if (row.begin_ns == 0)
      row.begin_ns =
          std::max({launched_ns[row.correlation], free_ns[{row.device, row.stream}], 1L});
  }
}

}  // namespace

void RecordGpu(ProfileWindow& window) {
  if (!window.rank.probe) {
    throw Error(
        "no GPU timeline: the process has no probe of ours, which a process group or `hangscope "
        "--nccl` brings");
  }
  auto recording = window.Record<GpuTotals, GpuRow>(probe::kGpuHandler, "recording the GPU");
  if (!recording) return;
  auto& [totals, rows, symbols] = *recording;
  std::vector<uint32_t> names;
  names.reserve(symbols.size());
  for (const std::string& symbol : symbols) names.push_back(window.Name(Demangle(symbol)));

  PlaceUnfinished(rows);
  const int64_t end_ns = std::min(window.OffsetOf(totals.ended_ns), window.query.duration_ns);
  for (const GpuRow& row : rows) {
    const int64_t begin_ns = window.OffsetOf(row.begin_ns);
    const int64_t until_ns = window.OffsetOf(row.end_ns);
    if (row.begin_ns == 0 || until_ns < 0 || begin_ns >= end_ns || row.name >= names.size())
      continue;
    window.profile.gpu.push_back(
        {static_cast<GpuEvent::Kind>(row.kind), names[row.name], row.device, row.stream,
         std::max<int64_t>(begin_ns, 0), std::min(until_ns, end_ns),
         static_cast<uint32_t>(row.correlation), row.bytes, until_ns > end_ns});
  }
  if (totals.dropped > 0)
    window.Note(fmt::format("CUPTI's records were dropped: {} or more", totals.dropped));
  if (totals.ending != GpuTotals::kOnTime) {
    throw Error("the GPU's timeline ends early, and the rest counts as idle, because {}",
                totals.ending == GpuTotals::kFull ? "it reached its size limit"
                                                  : "torch.profiler was started");
  }
  if (window.profile.gpu.empty())
    throw Error("it gave the GPU no work in the window, and CUPTI does not see earlier kernels");
}

}  // namespace hangscope
