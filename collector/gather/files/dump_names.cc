#include "collector/gather/files/dump_names.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "collector/gather/files/unpack.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

constexpr char kDigits[] = "0123456789";

// Without what a compressor adds, or a browser to a second copy: " (1)".
std::string OwnName(const std::string& path) {
  std::string name(UncompressedName(BaseName(path)));
  if (const size_t start = name.rfind(" ("); start != name.npos) {
    const size_t end = name.find_first_not_of(kDigits, start + 2);
    if (end != name.npos && name[end] == ')') name.erase(start, end + 1 - start);
  }
  return name;
}

// Where a number stands in a path. The earlier is the likelier to hold the rank.
struct NumberPlace {
  enum Kind { kLabelledInName, kLabelledInFolder, kInName, kInFolder } kind;
  size_t from_end = 0;
  auto operator<=>(const NumberPlace&) const = default;
};

// The number that each path has at one place. kRankLimit stands for any larger, as a timestamp is.
using Numbers = std::vector<std::optional<Rank>>;

void ForEachNumber(std::string text, NumberPlace::Kind labelled, NumberPlace::Kind plain,
                   const auto& visit) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
  size_t from_end = 0;
  for (size_t last = 0; (last = text.find_last_of(kDigits)) != text.npos;) {
    const size_t first = text.find_last_not_of(kDigits, last) + 1;
    const Rank value = std::min<int64_t>(
        ParseInteger(text.substr(first, last + 1 - first)).value_or(kRankLimit), kRankLimit);
    text.resize(first);
    std::string label = text.substr(first - std::min<size_t>(first, 16));
    std::erase_if(
        label, [](char letter) { return std::isalnum(static_cast<unsigned char>(letter)) == 0; });
    if (label.ends_with("rank") && !label.ends_with("localrank") && !label.ends_with("noderank"))
      visit(NumberPlace{labelled}, value);
    visit(NumberPlace{plain, from_end++}, value);
  }
}

std::map<NumberPlace, Numbers> NumbersByPlace(const std::vector<std::string>& paths) {
  constexpr size_t kMostPlaces = 8;
  const fs::path here = fs::current_path();
  std::map<NumberPlace, Numbers> places;
  for (size_t i = 0; i < paths.size(); ++i) {
    const auto add = [&](NumberPlace place, Rank value) {
      if (place.from_end >= kMostPlaces) return;
      std::optional<Rank>& number = places.try_emplace(place, paths.size()).first->second[i];
      if (!number) number = value;
    };
    ForEachNumber(OwnName(paths[i]), NumberPlace::kLabelledInName, NumberPlace::kInName, add);
    ForEachNumber((here / paths[i]).lexically_normal().parent_path(),
                  NumberPlace::kLabelledInFolder, NumberPlace::kInFolder, add);
  }
  return places;
}

std::set<Rank> ValuesOf(const Numbers& numbers) {
  std::set<Rank> values;
  for (const std::optional<Rank>& number : numbers) {
    if (number) values.insert(*number);
  }
  return values;
}

// Of the places whose number varies and stays below `limit`. Null if there is none.
const Numbers* MostTelling(const std::map<NumberPlace, Numbers>& places, Rank limit,
                           Rank least_world_size, const std::vector<std::string>& paths) {
  const auto labels = places.find({NumberPlace::kLabelledInName});
  const bool labelled = labels != places.end() && *ValuesOf(labels->second).rbegin() < limit &&
                        std::ranges::all_of(labels->second, &std::optional<Rank>::has_value);
  const bool numbered = places.contains({NumberPlace::kInName});
  const Numbers* best = nullptr;
  const Numbers* rival = nullptr;
  std::tuple<size_t, int, Rank> best_score;
  for (const auto& [place, numbers] : places) {
    const std::set<Rank> values = ValuesOf(numbers);
    if (values.size() < 2 || *values.rbegin() >= limit) continue;
    // Every file says rank 0, say. Only another such label outweighs that.
    if (labelled && place.kind != NumberPlace::kLabelledInFolder) continue;
    // A few folders with one file each may be hosts, or runs.
    if (place.kind == NumberPlace::kInFolder && numbered &&
        std::ssize(values) < least_world_size - 1)
      continue;
    // Ranks begin at 0, and process ids and steps later.
    const std::tuple score(values.size(), -place.kind, -*values.rbegin());
    if (best != nullptr && score == best_score && numbers != *best) rival = &numbers;
    if (best != nullptr && score <= best_score) continue;
    std::tie(best, best_score, rival) = std::tuple(&numbers, score, nullptr);
  }
  if (rival != nullptr) {
    throw Error("two numbers in {} could be its rank: rename the files by global rank, as rank_3",
                paths[std::ranges::mismatch(*best, *rival).in1 - best->begin()]);
  }
  return best;
}

}  // namespace

std::string NamePattern(const std::string& path) {
  std::string pattern;
  for (const char letter : OwnName(path)) {
    const bool digit = letter >= '0' && letter <= '9';
    if (!digit || !pattern.ends_with('#')) pattern += digit ? '#' : letter;
  }
  return pattern;
}

std::vector<std::optional<Rank>> RanksFromNames(const std::vector<std::string>& paths,
                                                Rank least_world_size) {
  // Gloo's dumps can make the world seem smaller than it is.
  constexpr Rank kLeastIfUnknown = 256;
  const Rank limit = std::max<Rank>(least_world_size == 0 ? kLeastIfUnknown : least_world_size + 1,
                                    2 * std::ssize(paths));
  const std::map<NumberPlace, Numbers> places = NumbersByPlace(paths);
  const auto at = [&](NumberPlace::Kind kind) {
    return places.contains({kind}) ? places.at({kind}) : Numbers(paths.size());
  };
  Numbers ranks = at(NumberPlace::kLabelledInName);
  if (ValuesOf(ranks).size() < 2) {
    if (const Numbers* telling = MostTelling(places, limit, least_world_size, paths))
      return *telling;
  }
  // Files that are named unlike the rest, or all for one rank.
  for (const Numbers& others : {at(NumberPlace::kLabelledInFolder), at(NumberPlace::kInName)}) {
    for (size_t i = 0; i < ranks.size(); ++i) {
      if (!ranks[i] && others[i] < (paths.size() == 1 ? kRankLimit : limit)) ranks[i] = others[i];
    }
  }
  std::ranges::replace(ranks, std::optional(kRankLimit), std::optional<Rank>());
  return ranks;
}

}  // namespace hangscope
