#include "collector/report/words/naming.h"

#include <fmt/core.h>

#include <utility>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

thread_local const Naming* innermost = nullptr;

bool AreBareRanks(const RankSet& numbers) {
  const Worlds& worlds = Naming::Current();
  return worlds.empty() || numbers.empty() ||
         (!worlds[0].IsPart() &&
          (worlds.size() == 1 ||
           (worlds[1].IsPart() && numbers.Ranges().back().last < worlds[0].size)));
}

std::string LabelIn(const World& world, const RankSet& numbers) {
  if (world.IsPart()) return fmt::format("{} {}", NameOf(world.role), Printable(world.name));
  const std::string ranks = numbers.Shifted(-world.first).Label();
  return AreBareRanks(numbers) ? ranks : ranks + " of " + Printable(world.name);
}

}  // namespace

Naming::Naming(const Worlds& worlds, size_t shown)
    : worlds_(worlds), shown_(shown), outer_(std::exchange(innermost, this)) {}

Naming::~Naming() {
  innermost = outer_;
}

const Worlds& Naming::Current() {
  static const Worlds kNone;
  return innermost == nullptr ? kNone : innermost->worlds_;
}

RankSet Naming::Shown(const RankSet& numbers) {
  if (Current().size() < 2) return numbers;
  const World& world = Current()[innermost->shown_];
  return (numbers & world.Numbers()).Shifted(-world.first);
}

std::string_view NameOf(Role role) {
  constexpr std::string_view kNames[] = {"rank", "process", "driver", "actor", "worker", "host"};
  return kNames[static_cast<int>(role)];
}

std::string Label(const RankSet& numbers) {
  constexpr size_t kMostNamed = 3;
  if (AreBareRanks(numbers)) return numbers.Label();
  std::vector<std::string> names;
  RankSet left = numbers;
  for (const World& world : Naming::Current()) {
    const RankSet its = left & world.Numbers();
    if (its.empty() || names.size() == kMostNamed) continue;
    names.push_back(LabelIn(world, its));
    left = left - its;
  }
  if (!left.empty()) names.push_back(fmt::format("{} more", left.size()));
  const std::string last = std::move(names.back());
  names.pop_back();
  return names.empty() ? last : Join(names, ", ") + " and " + last;
}

std::string Label(Rank number) {
  return Label(RankSet{number});
}

std::string Brief(const RankSet& numbers) {
  return AreBareRanks(numbers) ? numbers.Brief() : Label(numbers);
}

Rank OwnRank(Rank number) {
  const World* world = WorldOf(Naming::Current(), number);
  return world == nullptr ? number : number - world->first;
}

RankSet OwnRanks(const RankSet& numbers) {
  return numbers.empty() ? numbers : numbers.Shifted(OwnRank(numbers.First()) - numbers.First());
}

std::string WorldName(Rank number) {
  const World* world = WorldOf(Naming::Current(), number);
  return world == nullptr || AreBareRanks({number}) ? "" : Printable(world->name);
}

std::string FlagsFor(Rank number) {
  const std::string name = WorldName(number);
  if (name.empty()) return fmt::format("--ranks {}", number);
  if (WorldOf(Naming::Current(), number)->IsPart()) return "--world " + name;
  return fmt::format("--world {} --ranks {}", name, OwnRank(number));
}

}  // namespace hangscope
