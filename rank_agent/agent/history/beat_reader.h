// Reads only what a rank has recorded since the last time, and only what tells its steps.
#pragma once

#include <map>

#include "rank_agent/agent/collectives/torch_recorder.h"
#include "rank_agent/agent/processes/probe_link.h"
#include "schemas/summary/step_finder.h"

namespace hangscope {

class BeatReader {
 public:
  // Both throw Error.
  std::vector<Beat> Read(ProbeLink& probe);
  bool AnyPending(ProbeLink& probe) const;

  bool OnGpu() const { return on_gpu_; }

 private:
  struct Source {
    std::shared_ptr<const TorchRecorder> recorder;
    uint64_t next = 0;
  };

  Beat BeatOf(const TorchRecorder& recorder, const torch_layout::Entry& entry);
  void AddTransfers(const probe::TransferLog& log, std::vector<Beat>& beats);

  std::map<std::string, Source> sources_;  // by backend
  uint64_t transfers_read_ = 0;
  bool on_gpu_ = false;
  // Most names lie on the rank's heap, and each would cost a read.
  std::map<std::pair<uint32_t, uint32_t>, Beat::Kind> kinds_;
};

}  // namespace hangscope
