#include "collector/analysis/profile/clock_aligner.h"

#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

// Clocks that NTP keeps agree to about this, and so do a GPU's times with its host's.
constexpr int64_t kToleranceNs = 1'000'000;

void ForEachBarrier(const RankCollectives& records, const auto& visit) {
  std::vector<std::optional<GroupKey>> keys;
  keys.reserve(records.groups.size());
  for (const ProcessGroup& group : records.groups) keys.push_back(KeyOf(group));
  for (const CollectiveRecord& record : records.records) {
    if (keys[record.group] && record.finished_ns != 0 &&
        NeedsEveryMember(records.calls[record.call]))
      visit(*keys[record.group], record.sequence, Interval{record.entered_ns, record.finished_ns});
  }
}

int64_t Median(std::vector<int64_t>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

std::optional<ClockAligner::Fit> ClockAligner::Compare(const RankCollectives& records) const {
  std::vector<int64_t> differences;
  Interval possible{INT64_MIN, INT64_MAX};
  ForEachBarrier(records, [&](const GroupKey& key, int64_t sequence, Interval own) {
    const auto group = placed_.find(key);
    if (group == placed_.end() || !group->second.contains(sequence)) return;
    const Interval theirs = group->second.at(sequence);
    differences.push_back(own.end - theirs.end);
    possible = possible.Within({own.begin - theirs.end, own.end - theirs.begin});
  });
  if (differences.empty()) return std::nullopt;
  if (possible.begin > possible.end + kToleranceNs) return Fit{.consistent = false};

  const int64_t usual = Median(differences);
  for (int64_t& difference : differences) difference = std::abs(difference - usual);
  const int64_t spread = Median(differences);
  const bool impossible = possible.begin > kToleranceNs / 10 || possible.end < -kToleranceNs / 10;
  const bool plain = differences.size() > 2 && std::abs(usual) > kToleranceNs + 3 * spread;
  if (!impossible && !plain) return Fit{{0, std::min(std::abs(usual), kToleranceNs) + spread}};
  return Fit{{std::max(possible.begin, std::min(usual, possible.end)), spread}};
}

void ClockAligner::Place(const RankCollectives& records, int64_t offset_ns) {
  ForEachBarrier(records, [&](const GroupKey& key, int64_t sequence, Interval own) {
    if (count_ >= Meetings::kMostMeetings) return;
    const Interval corrected{own.begin - offset_ns, own.end - offset_ns};
    count_ += placed_[key].try_emplace(sequence, corrected).second ? 1 : 0;
  });
}

}  // namespace hangscope
