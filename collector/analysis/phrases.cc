#include "collector/analysis/phrases.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "collector/analysis/source_files.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

// The recorder uses C++ names; users know the Python ones.
std::string DtypeName(std::string dtype) {
  static const std::map<std::string, std::string> kNames = {
      {"Float", "float32"}, {"Double", "float64"}, {"Half", "float16"}, {"Long", "int64"},
      {"Int", "int32"},     {"Short", "int16"},    {"Char", "int8"},    {"Byte", "uint8"}};
  if (kNames.contains(dtype)) return kNames.at(dtype);
  for (char& letter : dtype) letter = static_cast<char>(std::tolower(letter));
  return dtype;
}

std::string Describe(const TensorShape& tensor) {
  std::vector<std::string> sizes;
  sizes.reserve(tensor.sizes.size());
  for (const int64_t size : tensor.sizes) sizes.push_back(std::to_string(size));
  return fmt::format("{}[{}]", DtypeName(tensor.dtype), Join(sizes, ","));
}

}  // namespace

std::string Describe(const Frame& frame) {
  if (frame.file.empty()) return Printable(frame.function);
  const std::string line = frame.line > 0 ? fmt::format(":{}", frame.line) : "";
  return Printable(fmt::format("{} ({}{})", frame.function, ShortPath(frame.file), line));
}

std::string Describe(const std::vector<TensorShape>& tensors) {
  if (tensors.empty()) return "-";
  std::string first = Printable(Describe(tensors.front()));
  if (tensors.size() == 1) return first;
  const bool alike = std::ranges::count(tensors, tensors.front()) == std::ssize(tensors);
  return alike ? fmt::format("{}x {}", tensors.size(), first)
               : fmt::format("{} and {} more", first, tensors.size() - 1);
}

std::string Describe(const Call& call) {
  return Printable(call.operation) + (call.inputs.empty() ? "" : " of " + Describe(call.inputs));
}

std::string Describe(const ProcessGroup& group) {
  const std::string& name = group.description.empty() ? group.name : group.description;
  if (name.empty()) return "an unnamed group";
  return fmt::format("group {} [{}]", Printable(name), group.members.Brief());
}

std::string Describe(const RankSet& ranks, const RankDirectory& directory) {
  constexpr size_t kMostHosts = 2;
  std::set<std::string> hosts;
  RankSet stopped;
  for (const Rank rank : ranks.ToVector()) {
    const auto found = directory.find(rank);
    if (found == directory.end()) return ranks.Label();
    hosts.insert(Printable(found->second.host));
    if (found->second.info.state == RankState::kStopped) stopped.Add(rank);
  }
  if (hosts.empty()) return ranks.Label();
  std::string details = hosts.size() > kMostHosts ? Count(hosts.size(), "host")
                                                  : Join({hosts.begin(), hosts.end()}, ", ");
  if (ranks.size() == 1) details += fmt::format(", pid {}", directory.at(ranks.First()).info.pid);
  if (!stopped.empty())
    details += stopped == ranks ? ", stopped" : "; " + stopped.Label() + " stopped";
  return fmt::format("{} ({})", ranks.Label(), details);
}

std::string_view StateName(RankState state) {
  switch (state) {
    case RankState::kAlive:
      return "alive";
    case RankState::kStopped:
      return "stopped";
    case RankState::kExited:
      return "exited";
  }
  return "unknown";
}

std::string DescribeSeconds(double seconds) {
  if (seconds < 1) return fmt::format("{:.0f} ms", 1e3 * seconds);
  if (seconds < 600) return fmt::format("{:.0f} s", seconds);
  return fmt::format("{:.0f} min", seconds / 60);
}

std::string Sentence(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(text[0]));
  return text + '.';
}

}  // namespace hangscope
