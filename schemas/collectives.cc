#include "schemas/collectives.h"

#include <algorithm>

namespace hangscope {

void DropFinishedRecords(RankCollectives& collectives) {
  std::vector<CollectiveRecord> kept;
  std::vector<bool> has_last_finished(collectives.groups.size());
  for (auto record = collectives.records.rbegin(); record != collectives.records.rend(); ++record) {
    if (record->progress == Progress::kFinished) {
      if (collectives.calls[record->call].p2p || has_last_finished[record->group]) continue;
      has_last_finished[record->group] = true;
    }
    kept.push_back(*record);
  }
  collectives.records.assign(kept.rbegin(), kept.rend());
}

}  // namespace hangscope
