#include "rank_agent/agent/handlers.h"
#include "schemas/codec.h"
#include "schemas/dumps/pickle.h"
#include "schemas/error.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

RankCollectives ReadCollectives(const LocalRank& rank, Instant deadline) {
  if (!rank.probe) {
    throw Error("it has not joined a PyTorch process group, or runs without the probe");
  }
  const ProbeNotes notes = rank.probe->Notes();
  if (!notes.recording) {
    throw Error("its flight recorder is off: run the job without TORCH_FR_BUFFER_SIZE=0");
  }
  RankCollectives collectives{rank.info.rank};
  bool recorded = false;
  PlainData data;
  for (const std::string& backend : notes.backends) {
    const auto pickle = rank.probe->DumpRecorder(backend, deadline);
    if (!pickle) continue;
    AddRecorderDump(data, ReadPickle(*pickle, data), notes.groups, collectives);
    recorded = true;
  }
  if (!recorded) {
    throw Error("its PyTorch has no flight recorder that we can call for {}",
                Join({notes.backends.begin(), notes.backends.end()}, " or "));
  }
  return collectives;
}

}  // namespace

void HandleCollectives(const Work& work) {
  const auto query = Decode<CollectivesQuery>(work.answer->Arguments());
  ForEachRank(work, [query, answer = work.answer](const LocalRank& rank) {
    RankCollectives collectives = ReadCollectives(rank, answer->Deadline());
    if (query.only_active) DropFinishedRecords(collectives);
    answer->Send({rank.info.rank}, Encode(collectives));
  });
}

}  // namespace hangscope
