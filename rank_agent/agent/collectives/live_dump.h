// Builds from a rank's memory the dump that PyTorch would have written, so that live and saved
// records have one reader.
#pragma once

#include <functional>

#include "rank_agent/agent/collectives/torch_recorder.h"
#include "rank_agent/agent/processes/probe_notes.h"
#include "rank_agent/inspect/python/python_reader.h"
#include "schemas/base/clock.h"

namespace hangscope {

// With `python`, the records get their call sites. Throws Error.
void AddLiveDump(const TorchRecorder& recorder, const std::function<ProbeNotes()>& read_notes,
                 PythonReader* python, Instant deadline, RankCollectives& into);

}  // namespace hangscope
