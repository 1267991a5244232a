#include "rank_agent/probe/gpu/activity_log.h"

#include <utility>

#include "rank_agent/ipc/rows.h"

namespace hangscope::probe {
namespace {

// These are CUDA 12.0's structures. Later ones only add members, or rename reserved ones.
using Kernel = CUpti_ActivityKernel9;
using Copy = CUpti_ActivityMemcpy5;
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Memset = CUpti_ActivityMemset4;

template <typename Record>
GpuRow DeviceRow(GpuRow::Kind kind, const Record& record, uint64_t bytes) {
  return {kind,
          0,
          record.deviceId,
          record.streamId,
          static_cast<int64_t>(record.start),
          static_cast<int64_t>(record.end),
          bytes,
          record.correlationId};
}

std::string_view NameOfCopy(uint8_t kind) {
  constexpr std::string_view kNames[] = {"Memcpy",      "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA",
                                         "Memcpy AtoH", "Memcpy AtoA", "Memcpy AtoD", "Memcpy DtoA",
                                         "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"};
  return kNames[kind < std::size(kNames) ? kind : 0];
}

// "cudaLaunchKernel", without its "_v7000".
std::string_view NameOfCall(const Cupti& cupti, const CUpti_ActivityAPI& call) {
  const bool runtime = call.kind == CUPTI_ACTIVITY_KIND_RUNTIME;
  const char* name = nullptr;
  cupti.get_callback_name(runtime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API,
                          call.cbid, &name);
  const std::string_view whole = name == nullptr ? "CUDA call" : name;
  return whole.substr(0, whole.find("_v"));
}

}  // namespace

void ActivityLog::AddBuffer(const Cupti& cupti, uint8_t* buffer, size_t size) {
  CUpti_Activity* record = nullptr;
  CUptiResult result = CUPTI_SUCCESS;
  while (size > 0 && (result = cupti.next_record(buffer, size, &record)) == CUPTI_SUCCESS) {
    switch (record->kind) {
      case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
        const auto& kernel = *reinterpret_cast<const Kernel*>(record);
        Add(DeviceRow(GpuRow::kKernel, kernel, 0), kernel.name ? kernel.name : "kernel");
        break;
      }
      case CUPTI_ACTIVITY_KIND_MEMCPY: {
        const auto& copy = *reinterpret_cast<const Copy*>(record);
        Add(DeviceRow(GpuRow::kCopy, copy, copy.bytes), NameOfCopy(copy.copyKind));
        break;
      }
      case CUPTI_ACTIVITY_KIND_MEMCPY2: {
        const auto& copy = *reinterpret_cast<const PeerCopy*>(record);
        Add(DeviceRow(GpuRow::kCopy, copy, copy.bytes), NameOfCopy(copy.copyKind));
        break;
      }
      case CUPTI_ACTIVITY_KIND_MEMSET: {
        const auto& memset = *reinterpret_cast<const Memset*>(record);
        Add(DeviceRow(GpuRow::kMemset, memset, memset.bytes), "Memset");
        break;
      }
      case CUPTI_ACTIVITY_KIND_RUNTIME:
      case CUPTI_ACTIVITY_KIND_DRIVER: {
        const auto& call = *reinterpret_cast<const CUpti_ActivityAPI*>(record);
        const std::string_view name = NameOfCall(cupti, call);
        // Queries such as cudaGetDevice far outnumber the calls that do anything.
        if (name.find("Get") != name.npos || name.find("Peek") != name.npos) break;
        Add({GpuRow::kCall, 0, 0, call.threadId, static_cast<int64_t>(call.start),
             static_cast<int64_t>(call.end), 0, call.correlationId},
            name);
        break;
      }
      default:
        break;
    }
  }
  // A forced flush can hand over a record that is not yet written, and nothing past it is readable.
  if (size > 0 && result != CUPTI_ERROR_MAX_LIMIT_REACHED) ++dropped_;
}

void ActivityLog::Add(GpuRow row, std::string_view name) {
  name = name.substr(0, kLongestName);
  const std::lock_guard lock(mutex_);
  auto known = names_.find(name);
  if (rows_.size() == kMostRows || (known == names_.end() && names_.size() == kMostNames)) {
    ++dropped_;
    full_ = true;
    return;
  }
  if (known == names_.end()) known = names_.emplace(name, names_.size()).first;
  row.name = known->second;
  rows_.push_back(row);
}

std::string ActivityLog::Take(GpuTotals totals) {
  std::unique_lock lock(mutex_);
  const std::vector<GpuRow> rows = std::exchange(rows_, {});
  const auto names = std::exchange(names_, {});
  totals.rows = rows.size();
  totals.dropped = dropped_.exchange(0);
  full_ = false;
  lock.unlock();

  std::string bytes;
  AppendRows(bytes, &totals, 1);
  AppendRows(bytes, rows.data(), rows.size());
  AppendNames(bytes, names);
  return bytes;
}

}  // namespace hangscope::probe
