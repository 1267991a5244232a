#include "rank_agent/agent/collectives/collective_history.h"
#include "rank_agent/agent/collectives/rank_collectives.h"
#include "rank_agent/agent/profile/profile_window.h"
#include "rank_agent/ipc/shared_logs.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

void Keep(const CollectiveHistory& history, ProfileWindow& window) {
  RankProfile& profile = window.profile;
  RankCollectives& collectives = profile.collectives.emplace(history.Tables());
  for (const auto& [key, entry] : history.Entries()) {
    CollectiveRecord record = entry.record;
    if (!entry.label.empty() && (window.OffsetOf(record.entered_ns) >= 0 || !record.Finished())) {
      profile.labels.push_back(
          {static_cast<uint32_t>(collectives.records.size()), window.Name(entry.label)});
    }
    MoveBack(record, profile.clock.offset_ns);
    collectives.records.push_back(record);
  }
  if (history.HasGaps())
    window.Note("some collectives were overwritten unread: raise TORCH_FR_BUFFER_SIZE");
  if (history.Full()) window.Note("its collectives reached their limit, so later ones are missing");
}

}  // namespace

void RecordCollectives(ProfileWindow& window) {
  CollectiveHistory history;
  bool read = false;
  std::string problem;
  for (bool last = false; !last && !history.Full();) {
    last = Clock::now() >= window.end || window.rank_gone;
    try {
      const RankCollectives dump = ReadCollectives(window.rank, false, window.deadline);
      std::vector<probe::LabelRow> labels;
      window.rank.Probe().Logs().labels.ForEach(
          [&](uint64_t, const probe::LabelRow& row) { labels.push_back(row); });
      history.Add(dump, std::move(labels));
      read = true;
      problem.clear();
    } catch (const Error& error) {
      problem = error.what();
    }
    if (!window.SleepUntil(problem.empty() ? Clock::now() + history.Patience() : window.end))
      return;
  }
  // Records that end before the window does would have it seem to wait, or to be waited for.
  if (read && problem.empty()) Keep(history, window);
  if (!problem.empty()) throw Error("no collectives: {}", problem);
}

}  // namespace hangscope
