#include "schemas/base/rank_set.h"

#include <algorithm>
#include <span>
#include <utility>

#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using Range = RankSet::Range;

constexpr size_t kBriefRanges = 8;

// The first range that ends at or after `rank`.
template <typename Ranges>
auto FirstReaching(Ranges& ranges, Rank rank) {
  return std::ranges::lower_bound(ranges, rank, {}, &Range::last);
}

std::string Format(std::span<const Range> ranges) {
  std::string text;
  for (const auto& [first, last] : ranges) {
    if (!text.empty()) text += ',';
    text += first == last ? std::to_string(first) : fmt::format("{}-{}", first, last);
  }
  return text;
}

}  // namespace

RankSet::RankSet(std::initializer_list<Rank> ranks) {
  for (Rank rank : ranks) Add(rank);
}

RankSet RankSet::Of(std::vector<Rank> ranks) {
  std::ranges::sort(ranks);
  RankSet set;
  for (Rank rank : ranks) set.Add(rank);
  return set;
}

RankSet RankSet::FirstN(Rank count) {
  RankSet set;
  if (count > 0) set.AddRange(0, count - 1);
  return set;
}

RankSet RankSet::Parse(std::string_view text) {
  RankSet set;
  for (std::string_view item : Split(text, ',')) {
    const size_t dash = item.find('-');
    const auto first = ParseInteger(Trim(item.substr(0, dash)));
    const auto last = dash == item.npos ? first : ParseInteger(Trim(item.substr(dash + 1)));
    if (!first || !last || *first > *last || *last >= kRankLimit) {
      throw Error("'{}' is not a rank or an ascending range of ranks below {}: write it like 0-3,8",
                  Printable(item), kRankLimit);
    }
    set.AddRange(static_cast<Rank>(*first), static_cast<Rank>(*last));
  }
  return set;
}

void RankSet::AddRange(Rank first, Rank last) {
  if (first < 0 || first > last || last >= kRankLimit) {
    throw Error("ranks {} to {} are not a range within 0 to {}", first, last, kRankLimit - 1);
  }
  Unshare();
  if (ranges_.empty() || first > ranges_.back().last + 1) return ranges_.push_back({first, last});
  if (first >= ranges_.back().first) {
    ranges_.back().last = std::max(ranges_.back().last, last);
    return;
  }
  const auto begin = FirstReaching(ranges_, first - 1);
  auto end = begin;
  for (; end != ranges_.end() && end->first <= last + 1; ++end) {
    first = std::min(first, end->first);
    last = std::max(last, end->last);
  }
  if (begin == end) {
    ranges_.insert(begin, {first, last});
  } else {
    *begin = {first, last};
    ranges_.erase(begin + 1, end);
  }
}

RankSet& RankSet::operator|=(const RankSet& other) {
  if (this == &other || other.empty()) return *this;
  if (empty()) return *this = other;
  Unshare();
  // Sets mostly grow near their end, so only what lies beyond the other's start is merged.
  const auto tail = FirstReaching(ranges_, other.First() - 1);
  if (other.Ranges().size() == 1 || tail == ranges_.end()) {
    for (const auto& [first, last] : other.Ranges()) AddRange(first, last);
    return *this;
  }
  std::vector<Range> all(ranges_.end() - tail + other.Ranges().size());
  std::merge(tail, ranges_.end(), other.Ranges().begin(), other.Ranges().end(), all.begin());
  ranges_.erase(tail, ranges_.end());
  for (const auto& [first, last] : all) AddRange(first, last);
  return *this;
}

bool Overlap(const RankSet& some, const RankSet& others) {
  if (others.Ranges().size() < some.Ranges().size()) return Overlap(others, some);
  return std::ranges::any_of(some.Ranges(), [&](const Range& range) {
    const auto other = FirstReaching(others.Ranges(), range.first);
    return other != others.Ranges().end() && other->first <= range.last;
  });
}

bool Within(const RankSet& some, const RankSet& all) {
  return std::ranges::all_of(some.Ranges(), [&](const Range& range) {
    const auto other = FirstReaching(all.Ranges(), range.first);
    return other != all.Ranges().end() && other->first <= range.first && other->last >= range.last;
  });
}

RankSet operator&(const RankSet& left, const RankSet& right) {
  if (right.Ranges().size() < left.Ranges().size()) return right & left;
  RankSet both;
  for (const auto& [first, last] : left.Ranges()) {
    for (auto it = FirstReaching(right.Ranges(), first);
         it != right.Ranges().end() && it->first <= last; ++it) {
      both.ranges_.push_back({std::max(first, it->first), std::min(last, it->last)});
    }
  }
  return both;
}

RankSet operator-(const RankSet& left, const RankSet& right) {
  RankSet rest;
  for (auto [first, last] : left.Ranges()) {
    for (auto it = FirstReaching(right.Ranges(), first);
         it != right.Ranges().end() && it->first <= last; ++it) {
      if (it->first > first) rest.ranges_.push_back({first, it->first - 1});
      first = it->last + 1;
    }
    if (first <= last) rest.ranges_.push_back({first, last});
  }
  return rest;
}

std::strong_ordering RankSet::operator<=>(const RankSet& other) const {
  return shared_ && shared_ == other.shared_ ? std::strong_ordering::equal
                                             : Ranges() <=> other.Ranges();
}

RankSet RankSet::Shared() const {
  RankSet set;
  set.shared_ = shared_ ? shared_ : std::make_shared<const Frozen>(Frozen{ranges_, Runs()});
  return set;
}

void RankSet::Unshare() {
  if (shared_) ranges_ = std::exchange(shared_, {})->ranges;
}

std::vector<RankSet::Run> RankSet::Runs() const {
  if (shared_) return shared_->runs;
  std::vector<Run> runs;
  for (const auto& [first, last] : ranges_) {
    const Rank length = last - first + 1;
    Run* run = runs.empty() || runs.back().length != length ? nullptr : &runs.back();
    if (run != nullptr && run->count == 1) run->stride = first - run->first;
    if (run != nullptr && first == run->first + run->stride * run->count) {
      ++run->count;
    } else {
      runs.push_back({first, length, length, 1});
    }
  }
  return runs;
}

bool RankSet::Contains(Rank rank) const {
  const auto it = FirstReaching(Ranges(), rank);
  return it != Ranges().end() && it->first <= rank;
}

size_t RankSet::size() const {
  size_t count = 0;
  for (const auto& [first, last] : Ranges()) count += last - first + 1;
  return count;
}

std::vector<Rank> RankSet::ToVector() const {
  std::vector<Rank> ranks;
  ranks.reserve(size());
  for (const auto& [first, last] : Ranges()) {
    for (Rank rank = first; rank <= last; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

RankSet RankSet::FirstFew(size_t count) const {
  RankSet few;
  for (auto range = Ranges().begin(); range != Ranges().end() && count > 0; ++range) {
    const size_t taken = std::min<size_t>(count, range->last - range->first + 1);
    few.AddRange(range->first, range->first + static_cast<Rank>(taken) - 1);
    count -= taken;
  }
  return few;
}

std::string RankSet::ToString() const {
  return Format(Ranges());
}

RankSet RankSet::Shifted(Rank offset) const {
  if (offset == 0) return *this;
  RankSet shifted;
  for (const auto& [first, last] : Ranges()) shifted.AddRange(first + offset, last + offset);
  return shifted;
}

std::string RankSet::Brief() const {
  if (Ranges().size() <= kBriefRanges) return ToString();
  return fmt::format("{},... ({} in all)", Format(std::span(Ranges()).first(kBriefRanges / 2)),
                     size());
}

std::string RankSet::Label() const {
  if (empty()) return "no rank";
  return (size() == 1 ? "rank " : "ranks ") + Brief();
}

}  // namespace hangscope
