// A set of global ranks, held as sorted ranges so that its size follows the job's shape.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "schemas/base/fields.h"

namespace hangscope {

using Rank = int32_t;

// Ranks lie in [0, kRankLimit), which bounds what expanding any set can cost.
inline constexpr Rank kRankLimit = 1 << 24;

class RankSet {
 public:
  struct Range {
    Rank first;
    Rank last;  // inclusive
    auto operator<=>(const Range&) const = default;
  };

  // `count` ranges of `length` ranks, whose starts lie `stride` apart.
  struct Run {
    Rank first = 0;
    Rank length = 0;
    Rank stride = 0;
    Rank count = 0;
    HANGSCOPE_ROW(first, length, stride, count)
    auto operator<=>(const Run&) const = default;
  };

  RankSet() = default;
  RankSet(std::initializer_list<Rank> ranks);
  static RankSet Of(std::vector<Rank> ranks);
  // Ranks 0 to count - 1.
  static RankSet FirstN(Rank count);
  // Reads "0-3,8". Throws Error.
  static RankSet Parse(std::string_view text);

  // Both throw Error for a rank out of bounds. Adding in ascending order is constant time.
  void Add(Rank rank) { AddRange(rank, rank); }
  void AddRange(Rank first, Rank last);

  RankSet& operator|=(const RankSet& other);
  friend RankSet operator|(RankSet left, const RankSet& right) { return left |= right; }
  friend RankSet operator&(const RankSet& left, const RankSet& right);
  friend RankSet operator-(const RankSet& left, const RankSet& right);
  std::strong_ordering operator<=>(const RankSet& other) const;
  bool operator==(const RankSet& other) const { return (*this <=> other) == 0; }

  // An equal set whose copies share its ranges until they are changed, and so cost nothing to make,
  // to compare or to encode.
  RankSet Shared() const;

  bool Contains(Rank rank) const;
  bool empty() const { return Ranges().empty(); }
  size_t size() const;
  // The set must not be empty.
  Rank First() const { return Ranges().front().first; }
  const std::vector<Range>& Ranges() const { return shared_ ? shared_->ranges : ranges_; }
  std::vector<Run> Runs() const;
  std::vector<Rank> ToVector() const;
  RankSet FirstFew(size_t count) const;
  // Throws Error for a rank that this puts out of bounds.
  RankSet Shifted(Rank offset) const;

  // "0-3,8", which Parse reads back.
  std::string ToString() const;
  // For people: ToString, cut short with a count when it would not fit a line.
  std::string Brief() const;
  // "rank 2" or "ranks 0,3".
  std::string Label() const;

 private:
  struct Frozen {
    std::vector<Range> ranges;
    std::vector<Run> runs;
  };

  void Unshare();

  std::vector<Range> ranges_;
  std::shared_ptr<const Frozen> shared_;  // in their place
};

bool Overlap(const RankSet& some, const RankSet& others);
bool Within(const RankSet& some, const RankSet& all);

}  // namespace hangscope
