#include "rank_agent/agent/collectives/noted_transfers.h"

#include <algorithm>
#include <map>

namespace hangscope {
using probe::TransferRow;

void AddTransfers(std::string_view dump, const ProbeNotes& notes, RankCollectives& into) {
  // A name belongs to the last group that took it.
  std::map<std::string_view, int32_t> latest;
  for (int32_t i = 0; i < std::ssize(notes.group_names); ++i) latest[notes.group_names[i]] = i;

  std::map<std::pair<uint32_t, int32_t>, Channel> channels;
  for (const TransferRow& row : probe::TakeRows<TransferRow>(dump)) {
    if (row.group < 0 || row.group >= std::ssize(notes.group_names)) continue;
    const std::string& name = notes.group_names[row.group];
    if (latest[name] != row.group || !notes.groups.contains(name)) continue;
    const KnownGroup& known = notes.groups.at(name);
    const uint32_t group =
        GroupIndex({name, "gloo", known.description == "undefined" ? "" : known.description,
                    known.members.Set()},
                   into);
    const int32_t peer = known.members.At(row.peer).value_or(kNoPeer);

    Channel& channel = channels.try_emplace({group, peer}, Channel{group, peer}).first->second;
    if (row.kind == TransferRow::kTotalSent) {
      channel.sent = row.number;
    } else if (row.kind == TransferRow::kTotalReceived) {
      channel.received = row.number;
    } else {
      const Call call{row.kind == TransferRow::kSend ? "send" : "recv", {}, {}, true, peer};
      into.records.push_back({group, CallIndex(call, into), row.number, row.entered_ns,
                              row.finished_ns != 0 ? Progress::kFinished : Progress::kEntered,
                              kNoSite, row.finished_ns});
    }
  }
  for (const auto& [key, channel] : channels) into.channels.push_back(channel);
  if (!channels.empty()) into.unrecorded_transfers = false;
}

}  // namespace hangscope
