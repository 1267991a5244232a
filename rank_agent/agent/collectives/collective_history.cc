#include "rank_agent/agent/collectives/collective_history.h"

#include <algorithm>
#include <cstring>

namespace hangscope {
namespace {

using namespace std::chrono_literals;
using probe::LabelRow;

auto OrderOf(const LabelRow& row) {
  return std::pair(ThreadMark(row.thread), row.since_ns);
}

std::string LabelOf(const CollectiveRecord& record, const std::vector<LabelRow>& labels) {
  if (labels.empty()) return "";
  // Where the recorder names no thread, a label is safe to give only if one thread gives them all.
  const uint32_t only = ThreadMark(labels.front().thread);
  const uint32_t thread =
      record.thread == 0 && only == ThreadMark(labels.back().thread) ? only : record.thread;
  const auto after =
      std::ranges::upper_bound(labels, std::pair(thread, record.entered_ns), {}, OrderOf);
  if (after == labels.begin() || ThreadMark(after[-1].thread) != thread) return "";
  return {after[-1].name, strnlen(after[-1].name, sizeof(LabelRow::name))};
}

}  // namespace

void CollectiveHistory::Add(const RankCollectives& dump, std::vector<LabelRow> labels) {
  PlanNext(dump);
  std::ranges::sort(labels, {}, OrderOf);
  std::vector<uint32_t> groups;
  std::vector<uint32_t> calls;
  groups.reserve(dump.groups.size());
  calls.reserve(dump.calls.size());
  for (const ProcessGroup& group : dump.groups) {
    groups.push_back(GroupIndex(group, tables_));
    tables_.groups[groups.back()] = group;
  }
  for (const Call& call : dump.calls) calls.push_back(CallIndex(call, tables_));
  tables_.rank = dump.rank;
  tables_.wrapped = dump.wrapped;

  // What has not finished is in this dump too, as a rule.
  for (auto& [key, entry] : entries_) entry.record.progress = Progress::kFinished;
  const size_t before = entries_.size();
  bool overlaps = before == 0 || !dump.wrapped;
  for (CollectiveRecord record : dump.records) {
    const bool p2p = dump.calls[record.call].p2p;
    record.group = groups[record.group];
    record.call = calls[record.call];
    const auto [entry, added] =
        entries_.try_emplace({record.entered_ns, record.group, record.sequence});
    entry->second.record = record;
    if (added) entry->second.label = LabelOf(record, labels);
    overlaps |= !added && !p2p;
  }
  gaps_ |= !overlaps && entries_.size() > before;
}

void CollectiveHistory::PlanNext(const RankCollectives& dump) {
  // Half of the recorder's usual ring, or of the log of transfers.
  const size_t usual = dump.channels.empty() ? 1000 : 500;
  const size_t wanted = dump.wrapped ? std::min(usual, dump.records.size() / 2) : usual;
  const size_t seen = std::min(wanted, dump.records.size());
  const int64_t span_ns = seen == 0 ? 0 : dump.taken_ns - dump.records.end()[-seen].entered_ns;
  patience_ = seen == 0 ? 1s
                        : std::clamp<Duration>(std::chrono::nanoseconds(span_ns / seen * wanted),
                                               200ms, 5s);
}

}  // namespace hangscope
