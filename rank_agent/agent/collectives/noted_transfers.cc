#include "rank_agent/agent/collectives/noted_transfers.h"

#include <algorithm>
#include <map>

namespace hangscope {

void AddTransfers(const probe::TransferLog& log, const ProbeNotes& notes, RankCollectives& into) {
  // A name belongs to the last group that took it.
  std::map<std::string_view, int32_t> latest;
  for (int32_t i = 0; i < std::ssize(notes.group_names); ++i) latest[notes.group_names[i]] = i;

  std::map<std::pair<uint32_t, int32_t>, Channel> channels;
  const auto channel_of = [&](const probe::Route& route) -> Channel* {
    if (route.group < 0 || route.group >= std::ssize(notes.group_names)) return nullptr;
    const std::string& name = notes.group_names[route.group];
    if (latest[name] != route.group || !notes.groups.contains(name)) return nullptr;
    const KnownGroup& known = notes.groups.at(name);
    const uint32_t group =
        GroupIndex({name, "gloo", known.description == "undefined" ? "" : known.description,
                    known.members.Set()},
                   into);
    const int32_t peer = known.members.At(route.peer).value_or(kNoPeer);
    return &channels.try_emplace({group, peer}, Channel{group, peer}).first->second;
  };
  log.rows.ForEach([&](uint64_t ticket, const probe::TransferRow& row) {
    const Channel* channel = channel_of(row.route);
    if (channel == nullptr) return;
    const Call call{row.route.sends != 0 ? "send" : "recv", {}, {}, true, channel->peer};
    const auto end_ns = log.ends[ticket % log.ends.size()].Read(ticket);
    into.records.push_back({channel->group, CallIndex(call, into), static_cast<int64_t>(ticket),
                            row.entered_ns, end_ns ? Progress::kFinished : Progress::kEntered,
                            kNoSite, end_ns.value_or(0)});
  });
  log.routes.ForEach([&](uint64_t ticket, const probe::Route& route) {
    if (Channel* channel = channel_of(route)) {
      (route.sends != 0 ? channel->sent : channel->received) +=
          log.totals[ticket % log.totals.size()];
    }
  });
  for (const auto& [key, channel] : channels) into.channels.push_back(channel);
  if (!channels.empty()) into.unrecorded_transfers = false;
}

}  // namespace hangscope
