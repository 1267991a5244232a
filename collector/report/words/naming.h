// What reports call processes. The analysis numbers them across all worlds, and users know each by
// its own world's numbers.
#pragma once

#include <string>

#include "schemas/snapshot/worlds.h"

namespace hangscope {

// While one lives, this thread's words and JSON go by its worlds. Without one, a number is a rank.
class Naming {
 public:
  // JSON's bare ranks are those of `worlds[shown]`.
  explicit Naming(const Worlds& worlds, size_t shown = 0);
  Naming(Worlds&&, size_t = 0) = delete;
  Naming(const Naming&) = delete;
  ~Naming();

  static const Worlds& Current();
  // Those of `numbers` that are in the world shown, as its ranks.
  static RankSet Shown(const RankSet& numbers);

 private:
  const Worlds& worlds_;
  const size_t shown_;
  const Naming* const outer_;
};

std::string_view NameOf(Role role);

// "ranks 0-1", "rank 1 of generator" or "driver train.py", or several joined by "and".
std::string Label(const RankSet& numbers);
std::string Label(Rank number);
// The same without the word "ranks", for a table.
std::string Brief(const RankSet& numbers);
Rank OwnRank(Rank number);
// They must be of one world.
RankSet OwnRanks(const RankSet& numbers);
// Empty unless the job has several to tell apart.
std::string WorldName(Rank number);
// "--ranks 1" or "--world generator --ranks 1"
std::string FlagsFor(Rank number);

}  // namespace hangscope
